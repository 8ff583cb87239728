"""Signs a browser in, by trading the token for a cookie that scripts cannot read."""

import re

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .access import SESSION_SECONDS
from .body_limits import read_form
from .site import Site, see_other

# Only one of our own pages: a browser takes //host and /\host for another site.
_OWN_PAGE = re.compile(r"/[a-z]*(\?[!-~]*)?")


class SignIn:
    def __init__(self, site: Site) -> None:
        self._site = site

    def routes(self) -> list[Route]:
        return [
            self._site.route("/sign-in", self._ask, "nothing"),
            self._site.route("/sign-in", self._sign_in, "nothing", "POST"),
            self._site.route("/sign-out", self._sign_out, "nothing", "POST"),
        ]

    async def _ask(self, request: Request) -> Response:
        back = request.query_params.get("back", "/")
        return await self._site.render(request, "sign_in.html", back=back, problem=None)

    async def _sign_in(self, request: Request) -> Response:
        form, access = await read_form(request), self._site.access
        back = form.get("back", "/")
        if not access.is_token(form.get("token", "").strip()):
            problem = "That is not this node's token."
            return await self._site.render(request, "sign_in.html", 401, back=back, problem=problem)
        response = see_other(back if _OWN_PAGE.fullmatch(back) else "/")
        # Behind a proxy that ends TLS, only the browser knows that it is in use.
        is_secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            access.cookie_name, access.new_session(), SESSION_SECONDS, secure=is_secure, httponly=True
        )
        return response

    async def _sign_out(self, _: Request) -> Response:
        response = see_other("/")
        response.delete_cookie(self._site.access.cookie_name)
        return response
