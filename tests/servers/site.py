"""A small site to browse: log in, order something, download the receipt."""

import secrets
from html import escape

from aiohttp import web

USER, PASSWORD = "ada", "correct horse&battery"
LOGIN = """<form method=post action=/login><input type=hidden name=csrf value={token}>
<label>User <input name=user></label> <label>Password <input type=password name=password></label>
<button>Log in</button></form>"""
ORDER = """<form method=post action=/orders><input type=hidden name=csrf value={token}>
<input type=hidden name=account value=main>
<label>Item <input name=item></label> <label>Count <input name=count type=number value=1></label>
<label>Speed <select name=speed><option>Slow<option>Fast</select></label>
<label><input type=checkbox name=gift> Gift</label>
<p>{price} each</p><button>{button}</button></form>"""


def page(title, body, **more):
    text = f"<!doctype html><title>{title}</title><h1>{title}</h1>{body}"
    return web.Response(text=text, content_type="text/html", **more)


class Site:
    """`button` and `price` may be changed. `logins` and `orders` are what it has taken."""

    def __init__(self):
        self.button, self.price = "Place order", "5 euros"
        self.logins, self.orders, self._sessions, self._tokens = [], [], set(), set()

    async def start(self):
        app = web.Application()
        app.router.add_get("/login", self._login_form)
        app.router.add_post("/login", self._log_in)
        app.router.add_get("/", self._home)
        app.router.add_get("/order", self._order_form)
        app.router.add_post("/orders", self._order)
        app.router.add_get("/orders/{number}", self._thanks)
        app.router.add_get("/receipts/{number}.txt", self._receipt)
        self._runner = web.AppRunner(app, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def stop(self):
        await self._runner.cleanup()

    @property
    def settings(self):
        return f"""
            [agents.main]
            private_hosts = ["127.0.0.1"]
            [browser.logins.shop]
            site = "{self.url}"
            username = "{USER}"
            password = "{PASSWORD}"
        """

    def _token(self):
        self._tokens.add(token := secrets.token_hex(8))
        return token

    async def _form(self, request):
        form = dict(await request.post())
        if form.pop("csrf") not in self._tokens:
            raise web.HTTPForbidden
        return form

    def _admit(self, request):
        if request.cookies.get("session") not in self._sessions:
            raise web.HTTPFound("/login")

    async def _login_form(self, request):
        return page("Log in", LOGIN.format(token=self._token()))

    async def _log_in(self, request):
        if await self._form(request) != {"user": USER, "password": PASSWORD}:
            return page("Wrong password", "", status=401)
        self.logins.append(USER)
        self._sessions.add(session := secrets.token_hex(8))
        answer = web.Response(status=303, headers={"Location": "/"})
        answer.set_cookie("session", session, httponly=True)
        return answer

    async def _home(self, request):
        self._admit(request)
        return page("Shop", "<a href=/order>New order</a>")

    async def _order_form(self, request):
        self._admit(request)
        form = ORDER.format(token=self._token(), button=self.button, price=self.price)
        return page("New order", form)

    async def _order(self, request):
        self._admit(request)
        self.orders.append(await self._form(request))
        raise web.HTTPSeeOther(f"/orders/{len(self.orders)}")

    async def _thanks(self, request):
        self._admit(request)
        number = int(request.match_info["number"])
        item = escape(self.orders[number - 1]["item"])
        return page("Thank you", f"<p>{item}</p><a href=/receipts/{number}.txt>Receipt</a>")

    async def _receipt(self, request):
        self._admit(request)
        order = self.orders[int(request.match_info["number"]) - 1]
        return web.Response(text=f"{order['count']} x {order['item']}")
