"""What a call can raise."""

from pydantic import ValidationError

from .models import Problem


class RouseError(Exception):
    """The base of every error here."""


class DisconnectedError(RouseError):
    """The server was not reached, or its answer was cut short. The call may have had its effect."""


class APIError(RouseError):
    """A refusal by the server. `code`, such as NAME_TAKEN, is more exact than the class."""

    def __init__(
        self,
        detail: str,
        status: int = 0,
        code: str = "",
        request_id: str = "",
        retryable: bool = False,
        retry_after: int = 0,
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.request_id = request_id
        self.retryable = retryable
        self.retry_after = retry_after


class UnauthorizedError(APIError):
    """The key or token is refused: 401 or 403."""


class NotFoundError(APIError):
    """There is no such sandbox, file, process or snapshot: 404."""


class ConflictError(APIError):
    """The present state does not allow it: 409."""


class InvalidError(APIError):
    """The request is wrong: 413 or 422."""


class UnavailableError(APIError):
    """It may work later: 429 or 503."""


_KINDS: dict[int, type[APIError]] = {
    401: UnauthorizedError,
    403: UnauthorizedError,
    404: NotFoundError,
    409: ConflictError,
    413: InvalidError,
    422: InvalidError,
    429: UnavailableError,
    503: UnavailableError,
}


def refusal(body: str | bytes, status: int = 0, retry_after: str = "") -> APIError:
    wait = int(retry_after) if retry_after.isdecimal() else 0
    try:
        p = Problem.model_validate_json(body)
    except ValidationError:
        detail = f"the server answered {status}, and not as Rouse does"
        return _KINDS.get(status, APIError)(detail, status, retry_after=wait)
    return _KINDS.get(p.status, APIError)(p.detail, p.status, p.code, p.request_id, p.retryable, wait)
