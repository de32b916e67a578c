"""Why a model predicts as it does: overall (`drivers`), and for one row (`reasons`)."""
