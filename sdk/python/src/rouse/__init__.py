"""The Python client for Rouse.

with rouse.Client() as client, client.create(template="base") as sandbox:
    print(sandbox.exec("uname -a").stdout)

AsyncClient has the same calls for asyncio.
"""

from . import models, params
from ._async._attachment import AsyncAttachment
from ._async._client import AsyncClient
from ._async._code import AsyncCode
from ._async._connection import AsyncConnection
from ._async._files import AsyncFiles
from ._async._guest import AsyncGuest
from ._async._sandbox import AsyncSandbox
from ._async._streams import AsyncStream
from ._commands import Output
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
from ._sync._attachment import Attachment
from ._sync._client import Client
from ._sync._code import Code
from ._sync._connection import Connection
from ._sync._files import Files
from ._sync._guest import Guest
from ._sync._sandbox import Sandbox
from ._sync._streams import Stream

__all__ = [
    "APIError",
    "AsyncAttachment",
    "AsyncClient",
    "AsyncCode",
    "AsyncConnection",
    "AsyncFiles",
    "AsyncGuest",
    "AsyncSandbox",
    "AsyncStream",
    "Attachment",
    "Client",
    "Code",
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
