"""Maps each error code of a reply to its HTTP status."""

STATUSES = {
    "invalid": 400,
    "denied": 403,
    "not_found": 404,
    "conflict": 409,
    "too_large": 413,
    "unavailable": 503,
}
