"""HTTP to one server, with connection failures classified and secrets kept out of messages."""

import time
from collections.abc import Iterable, Mapping
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from yarl import URL

from ragtide.calls.network import proxy_for, trusted_authorities
from ragtide.calls.rate import RateLimiter
from ragtide.calls.scrubber import Scrubber
from ragtide.calls.server import Server
from ragtide.errors import CallFailed, Rejected, Stopped, Throttled, TimedOut, Transient, Unreachable
from ragtide.suite.settings import CallLimits

# aiohttp takes a tenth of a small run to import, so it is imported where a server is called.
if TYPE_CHECKING:
    import aiohttp


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    text: str
    chunks: list[tuple[float, bytes]] | None = None
    """These are the parts of an event stream, each with the seconds from the request to its arrival."""


class Connection(Server):
    url: URL

    def __init__(
        self, name: str, url: URL, section: str, settings: CallLimits, secrets: Iterable[str] = ()
    ) -> None:
        """Set up the connection. Its messages hide `secrets` and the values that the section sends."""
        super().__init__(name, url)
        self.section = section
        self.quoted = Scrubber(section, settings, secrets)
        self._timeout = settings.timeout
        self._rate_limiter = RateLimiter(settings.rate)
        self._proxy = proxy_for(url)
        encrypted = url.scheme == "https" or (self._proxy is not None and self._proxy.scheme == "https")
        self._authorities = trusted_authorities() if encrypted else None

    async def __aenter__(self) -> Self:
        import aiohttp

        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._authorities or True),
            # A cookie from one conversation must not reach the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self._proxy,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], body: Any, is_file: bool = False
    ) -> Response:
        """Send JSON or a form. A file, going either way, is given an hour."""
        import aiohttp

        await self._rate_limiter.wait()
        start, seconds = time.perf_counter(), max(self._timeout, 3600) if is_file else self._timeout
        content: dict[str, Any] = {"data" if isinstance(body, aiohttp.FormData) else "json": body}
        timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=5)
        try:
            # A redirect would carry the headers, and the key in them, to another host.
            async with self._session.request(
                method, url, headers=headers, allow_redirects=False, timeout=timeout, **content
            ) as got:
                if got.content_type == "text/event-stream":
                    return await _streamed(got, start)
                return Response(got.status, got.headers, await got.text(errors="replace"))
        except aiohttp.ClientConnectorCertificateError as error:
            raise self._untrusted(error) from None
        except aiohttp.ClientProxyConnectionError as error:
            raise Unreachable(f"the proxy at {error.host}:{error.port} does not answer.") from None
        except aiohttp.ClientHttpProxyError as error:
            raise self._refused_by_proxy(error.status) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unreachable(f"{self.quoted(str(error))}.") from None
        except TimeoutError:
            raise no_reply(self.section, seconds) from None
        except aiohttp.ClientError as error:
            raise Transient(f"the connection broke ({type(error).__name__}).") from None

    def _untrusted(self, error: "aiohttp.ClientConnectorCertificateError") -> Stopped:
        why = getattr(error.certificate_error, "verify_message", "it cannot be verified").rstrip(".")
        return Stopped(
            f"{self.name} is not called, because the certificate of {error.host} is not trusted: {why}. "
            "If your own authority signed it, set REQUESTS_CA_BUNDLE to a PEM file that holds that authority."
        )

    def _refused_by_proxy(self, status: int) -> Exception:
        if status == 429 or status >= 500:
            return Transient(f"the proxy could not connect (HTTP {status}).")
        return Stopped(
            f"{self.name} cannot be reached: the proxy refuses (HTTP {status}). "
            f"Check the address and password in {self.url.scheme}_proxy, or add {self.url.host} to no_proxy."
        )

    def by_status(self, response: Response) -> CallFailed:
        status, wait = response.status, retry_after(response.headers)
        said = f"HTTP {status}: {self.quoted(response.text)}"
        busy = wait or "server busy" in said.lower() or "loading model" in said.lower()
        if status == 429 or (status == 503 and busy):
            return Throttled(said, wait)
        return Transient(said) if status in (408, 409) or status >= 500 else Rejected(said)


async def _streamed(got: "aiohttp.ClientResponse", start: float) -> Response:
    import aiohttp

    try:
        chunks = [(time.perf_counter() - start, chunk) async for chunk in got.content.iter_any()]
    except aiohttp.ClientError as error:
        # This is not retried: the service has taken the question, and may have added it to its session.
        raise Rejected(f"the stream broke off ({type(error).__name__}).") from None
    text = b"".join(chunk for _, chunk in chunks).decode(errors="replace")
    return Response(got.status, got.headers, text, chunks)


def no_reply(section: str, seconds: float) -> TimedOut:
    return TimedOut(f"no reply in {seconds:g} s. If it needs longer, raise {section}.timeout.")


def retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if milliseconds := headers.get("retry-after-ms"):
            return max(0.0, float(milliseconds) / 1000)
        after = headers.get("retry-after", "")
        seconds = (
            float(after) if after[:1].isdigit() else parsedate_to_datetime(after).timestamp() - time.time()
        )
        return max(0.0, seconds)
    except ValueError:
        return None
