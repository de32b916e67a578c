"""What a model can say besides a prediction. Each feature has its saved data, its fit, its use and
its check on loading in one module.
"""
