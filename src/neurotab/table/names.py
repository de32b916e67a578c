"""What a column's name hints at. A hint only breaks a tie that the cells leave."""

import re

from neurotab.table.spelling import name_key

# Those whom a table follows over several rows, and on whom a model is later tried afresh.
_SUBJECTS = (
    "customer|cust|client|user|member|account|acct|patient|subject|person|employee|student|"
    "participant|respondent|subscriber|household|passenger|applicant|visitor|player|kunden?"
)
_RECORDS = "row|record|line|serial|order|invoice|ticket|transaction|case|policy|loan|phone|ref"
_WORDS_ENDING_IN_ID = re.compile("(?:[al]id|acid|grid|brid|bid|mid|pid|vid|uid|oid|rid|kid)$")
_NUMBERED = "(?:id|number|nummer|num|no|nr|key|code|#)"
_CODE_NAME = re.compile(
    r"^(?:zip|plz|cep|sku)$|(?:zip|post|postal|product|item)code$|postale?$|postleitzahl|"
    r"postnummer|pocztowy$|郵便番号|邮编"
)
_BIRTH = re.compile(
    r"birth|born|dob(?:$|date|dt)|bday|geburt|geboo?r|^geb(?:$|\W|dat|dt)|f[öø]d(?:[dt]|els|sel)"
    r"|naiss|nasc|naci[dm]|nac$|urodz|рожд|出生|生年|生日"
)


def named_as_id(name: str) -> bool:
    """Say whether a name, such as `store_id` or `EmployeeNumber`, is that of an identifier.

    >>> [named_as_id(name) for name in ("store_id", "EmployeeNumber", "paid", "hybrid")]
    [True, True, False, False]
    """
    key = re.sub(r"[.\-]", "", name_key(name))
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return bool(
        {word.lower() for word in words[:1] + words[-1:]} & {"id", "uuid", "guid", "uid"}
        or re.search(f"(?:{_SUBJECTS}|{_RECORDS}){_NUMBERED}$", key)
        or (key.endswith("id") and not _WORDS_ENDING_IN_ID.search(key))
    )


def named_as_subject(name: str) -> bool:
    """Say whether a name, such as `patient` or `customer_name`, is that of a person or account."""
    return bool(
        re.search(f"^(?:{_SUBJECTS})(?:name)?$|(?:{_SUBJECTS}){_NUMBERED}$", name_key(name))
    )


def named_as_name(name: str) -> bool:
    """Say whether a name is that of a column of people's or firms' names.

    >>> [named_as_name(name) for name in ("Surname", "first_name", "Nombre", "nominal")]
    [True, True, True, False]
    """
    return bool(re.search("name$|naam$|navn$|^(?:pr[ée])?nom(?:e|bre)?$|姓名|氏名", name_key(name)))


def named_as_code(name: str) -> bool:
    """Say whether a name, such as `zip` or `store_id`, is that of a label written in digits."""
    return named_as_id(name) or named_as_subject(name) or bool(_CODE_NAME.search(name_key(name)))


def named_as_birth(name: str) -> bool:
    """Say whether a name is that of a date of birth.

    >>> all(map(named_as_birth, ("customer_DOB", "Geb.-Datum", "fecha_nac", "Födelsedatum")))
    True
    """
    return bool(_BIRTH.search(name_key(name)))
