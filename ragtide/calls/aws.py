"""A Bedrock client that uses the standard credential chain and classifies each failure once."""

import asyncio
import os
import re
from collections.abc import Iterable
from contextlib import AsyncExitStack
from typing import Any, Self

import boto3
from aiobotocore.config import AioConfig
from aiobotocore.session import AioSession
from botocore import exceptions

from ragtide.calls.http import no_reply
from ragtide.calls.rate import RateLimiter
from ragtide.calls.scrubber import Scrubber
from ragtide.calls.server import TOO_LONG, Server
from ragtide.errors import BadInput, CallFailed, Rejected, Stopped, Throttled, Transient, Unreachable
from ragtide.suite.settings import Aws, region_in

_THROTTLED = {"ThrottlingException", "ModelNotReadyException", "ServiceQuotaExceededException"}
_NO_MODEL = re.compile(
    r"model identifier is invalid|on-demand throughput|inference profile|end of its life", re.I
)
_EXPIRED = re.compile(r"Expired|UnrecognizedClient|InvalidSignature|InvalidClientToken")


class AwsClient(Server):
    """Making it checks the region and the credentials; `async with` opens the connections."""

    def __init__(
        self, section: str, settings: Aws, service: str, target: str, secrets: Iterable[str] = ()
    ) -> None:
        self._section, self._settings, self._service = section, settings, service
        in_arn = region_in(target)
        try:
            session = boto3.Session(profile_name=settings.profile)
            self.region = settings.region or in_arn or os.environ.get("AWS_REGION") or session.region_name
            token = service == "bedrock-runtime" and os.environ.get("AWS_BEARER_TOKEN_BEDROCK")
            if not (token or session.get_credentials()):
                raise exceptions.NoCredentialsError
        except exceptions.BotoCoreError as error:
            raise BadInput(f"{section}: {error}. Set up AWS credentials, or name a profile.") from None
        if not self.region:
            raise BadInput(f'{section}: no AWS region is set. Add region = "us-east-1", or set AWS_REGION.')
        super().__init__(f"The {section} ({target} in {self.region})", f"{service}:{self.region}")
        self._rate_limiter, self._quoted = RateLimiter(settings.rate), Scrubber(section, settings, secrets)

    async def __aenter__(self) -> Self:
        settings, self._stack = self._settings, AsyncExitStack()
        config = AioConfig(
            # botocore's own retries would multiply with the pool's.
            retries={"total_max_attempts": 1, "mode": "standard"},
            max_pool_connections=settings.max_concurrency,
            connect_timeout=5,
            read_timeout=settings.timeout,
        )
        client = AioSession(profile=settings.profile).create_client(self._service, self.region, config=config)
        self._client = await self._stack.enter_async_context(client)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def call(self, operation: str, **parameters: Any) -> dict[str, Any]:
        await self._rate_limiter.wait()
        try:
            async with asyncio.timeout(self._settings.timeout):
                reply: dict[str, Any] = await getattr(self._client, operation)(**drop_empty(parameters))
                if "body" in reply:
                    reply["body"] = await reply["body"].read()
                return reply
        except exceptions.ClientError as error:
            raise self._failure(error.response) from None
        except exceptions.SSLError as error:
            raise Stopped(
                f"{self.name} has no trusted connection: {error}. If your own authority signed its "
                "certificate, set AWS_CA_BUNDLE to a PEM file that holds that authority."
            ) from None
        except (exceptions.EndpointConnectionError, exceptions.ConnectTimeoutError) as error:
            raise Unreachable(f"{error}.") from None
        except (TimeoutError, exceptions.ReadTimeoutError):
            raise no_reply(self._section, self._settings.timeout) from None
        except (
            exceptions.HTTPClientError,
            exceptions.ConnectionError,
            exceptions.IncompleteReadError,
        ) as error:
            raise Transient(f"the connection broke ({type(error).__name__}).") from None
        except exceptions.BotoCoreError as error:
            raise Stopped(
                f"{self.name} cannot be called. Check [{self._section}] and the credentials. "
                + self._quoted(str(error))
            ) from None

    def _failure(self, response: dict[str, Any]) -> Exception:
        code, status = (
            response["Error"].get("Code", ""),
            response["ResponseMetadata"].get("HTTPStatusCode", 0),
        )
        said = f"{code}: {self._quoted(response['Error'].get('Message', ''))}"
        if code in _THROTTLED or status == 429 or "auto-paused" in said:
            return Throttled(said)
        if _EXPIRED.search(code):
            return Stopped(f"{self.name} refuses the credentials. Renew them. {said}")
        if status in (401, 403):
            return Stopped(f"{self.name} denies access. Check the IAM policy and model access. {said}")
        if (status == 404 and "session" not in said.lower()) or _NO_MODEL.search(said):
            return Stopped(f"{self.name} was not found. Check its id and region. {said}")
        if status in (408, 409, 424) or status >= 500:
            return Transient(said)
        return CallFailed(f"the input is too long. {said}") if TOO_LONG.search(said) else Rejected(said)


def drop_empty(values: dict[str, Any]) -> dict[str, Any]:
    """Return the dict without its empty values, which botocore would refuse."""
    return {key: value for key, value in values.items() if value is not None and value not in ({}, [])}
