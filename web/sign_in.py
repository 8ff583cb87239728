"""Signs a browser in, by trading a token for a cookie that scripts cannot read."""

import re

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..messages.errors import Refusal
from .access import Denied
from .body_limits import read_form
from .callers import SESSION_SECONDS
from .site import Site, see_other

# Only one of our own pages: a browser takes //host and /\host for another site.
_OWN_PAGE = re.compile(r"/([a-z]+([./-][a-z]+)*)?(\?[!-~]*)?")


def sign_in_routes(site: Site) -> list[Route]:
    async def ask(request: Request) -> Response:
        back = request.query_params.get("back", "/")
        return await site.render(request, "sign_in.html", back=back, problem=None)

    async def sign_in(request: Request) -> Response:
        form, access = await read_form(request), site.access
        back = form.get("back", "/")
        try:
            session = await site.callers.sign_in(form.get("token", "").strip())
        except (Denied, Refusal) as error:
            if isinstance(error, Refusal) and error.code != "denied":
                raise
            site.callers.count_denial()
            status = error.status if isinstance(error, Denied) else 403
            return await site.render(request, "sign_in.html", status, back=back, problem=str(error))
        response = see_other(back if _OWN_PAGE.fullmatch(back) else "/")
        # Behind a proxy that ends TLS, only the browser knows that it is in use.
        is_secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(access.cookie_name, session, SESSION_SECONDS, secure=is_secure, httponly=True)
        return response

    async def sign_out(request: Request) -> Response:
        await site.callers.sign_out(request)
        response = see_other("/")
        response.delete_cookie(site.access.cookie_name)
        return response

    return [
        site.route("/sign-in", ask, None),
        site.route("/sign-in", sign_in, None, "POST"),
        site.route("/sign-out", sign_out, None, "POST"),
    ]
