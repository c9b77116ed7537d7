"""The Python client for Rouse.

with rouse.Client() as client, client.create(template="base") as sandbox:
    print(sandbox.exec("uname -a").stdout)
"""

from . import models, params
from ._attachment import Attachment, Output
from ._client import Client
from ._connection import Connection
from ._errors import (
    APIError,
    ConflictError,
    DisconnectedError,
    InvalidError,
    NotFoundError,
    RouseError,
    UnauthorizedError,
    UnavailableError,
)
from ._files import Files
from ._guest import Guest
from ._sandbox import Sandbox
from ._streams import Stream

__all__ = [
    "APIError",
    "Attachment",
    "Client",
    "ConflictError",
    "Connection",
    "DisconnectedError",
    "Files",
    "Guest",
    "InvalidError",
    "NotFoundError",
    "Output",
    "RouseError",
    "Sandbox",
    "Stream",
    "UnauthorizedError",
    "UnavailableError",
    "models",
    "params",
]
