"""The routes of Prefect's API that a sync is announced through, as a script for the stand-in."""

import json

from aiohttp import web


def prefect_api(request):
    if request.path.endswith("/csrf-token"):
        return web.json_response({"detail": "CSRF protection is disabled."}, status=422)
    return web.Response(status=204) if request.path.endswith("/events") else web.json_response([])


def events(server):
    posted = [request for request in server.requests if request.path.endswith("/events")]
    return [event for request in posted for event in json.loads(request.content)]
