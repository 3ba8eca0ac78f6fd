"""The dashboard, in Chromium."""

import json

import pytest
from aiohttp import web
from playwright.async_api import async_playwright, expect

from tests.dashboard import log_in, start_chromium
from tests.rig import HOOK, OPS, SHOP, TOKEN, until
from tests.standins.model import Fail, Hang, Say, Use
from tests.test_projects import begin, worker, working_on

expect.set_options(timeout=40_000)
REFUND = Use(("refund", {"order": "A-1"}))
NO_REFLECTION = "[agents.main]\nreflect = false"


@pytest.fixture
async def page(rig):
    async with async_playwright() as playwright:
        browser = await start_chromium(playwright)
        page, faults = await browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        yield page
        await browser.close()
    assert not faults


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).first.click()


async def sees(page, *texts):
    for text in texts:
        await expect(page.locator("main")).to_contain_text(text)


async def visit(page, where):
    await page.evaluate("where => location.hash = where", f"#/{where}")


async def test_the_owner_watches_approves_reads_and_accepts(rig, model, world, page):
    world.answers["/refund"] = "begins " + "x" * 900 + " the middle " + "x" * 900
    bins = Use(("remember", {"text": "The bins go out on Tuesdays."}))
    model.will(REFUND, bins, Say("Refunded **A-1**."))
    await rig.start(OPS, HOOK, SHOP, NO_REFLECTION)
    await page.goto((await rig.cli("open", "--print")).out.strip())
    await sees(page, "All is well", "Nothing has woken it yet")
    assert page.url == f"{rig.url}/"

    await rig.hook({"order": "A-1"})
    await sees(page, "1 question waits for you", 'order: "A-1"')
    await expect(page).to_have_title("(1) Home · wakeful")
    await page.get_by_role("button", name="Approve").press("Enter")
    await page.get_by_role("link", name="Refunded A-1.").click()
    assert [hit.json for hit in world.at("/refund")] == [{"order": "A-1"}]
    await sees(page, '{"order":"A-1"}', "tainted from here on", "You answered, by the dashboard")
    await sees(page, "Calls refund", "tokens in", "From cache", "characters …]")
    await press(page, "Show all of it")
    await sees(page, "the middle")

    await page.get_by_role("link", name="Learned").click()
    await sees(page, "In quarantine", "The bins go out on Tuesdays.")
    await press(page, "Accept")
    await sees(page, "Facts")
    assert "Tuesdays" in (rig.home.memory / "MEMORY.md").read_text()
    await press(page, "Undo")
    await sees(page, "In quarantine")
    assert "Tuesdays" not in (rig.home.memory / "MEMORY.md").read_text()

    await press(page, "Log out")
    await sees(page, "Log in to wakeful")
    await page.goto(f"{rig.url}/#/runs")
    await page.get_by_label("Or give its token").fill(TOKEN)
    await press(page, "Log in")
    await page.get_by_label("Search").fill("nothing like it")
    await sees(page, "No run matches")


async def test_the_owner_searches_memory_and_follows_a_project(rig, model, page):
    model.script = worker("ab", hangs={"b"})
    await rig.start(NO_REFLECTION)
    (rig.home.memory / "MEMORY.md").write_text("- The bins go out on Tuesdays.\n- Tom is a cat.\n")
    await begin(rig)
    await working_on(model, "b")
    await log_in(rig, page)
    await sees(page, "Write the pages.", "Going", "1 of 2 items done", "of $2.00")
    await page.get_by_role("link", name="Latest run").click()
    await press(page, "Stop")
    await visit(page, "workflows")
    await sees(page, "No workflows yet", "Write the pages.", "Stopped", "✓page a")

    await visit(page, "memory")
    await sees(page, "Tom is a cat.")
    await page.keyboard.press("/")
    await page.keyboard.type("bins")
    await sees(page, "In memory", "Tuesdays")
    await expect(page.locator("main")).not_to_contain_text("Tom")
    await expect(page.get_by_label("Search")).to_be_focused()
    await press(page, "Forget")
    await sees(page, "Nothing matches")
    await page.get_by_label("Search").fill("begun")
    await sees(page, "Past runs", "Go. → Begun.")
    await page.get_by_label("Search").fill("")
    await sees(page, "Tom is a cat.", "Latest changes")


async def test_the_owner_chats_and_steers_on_a_phone(rig, model, world, page):
    await page.set_viewport_size({"width": 360, "height": 700})
    model.will(REFUND, Say("- one\n- two"), Hang(), Say("Second time lucky."))
    rig.go_public()
    await rig.start(OPS, HOOK, SHOP, NO_REFLECTION)
    await log_in(rig, page)

    await page.get_by_role("link", name="Chat").click()
    box = page.get_by_label("Message")
    await box.fill("Refund it.")
    await box.press("Enter")
    await sees(page, "May I call refund?")
    await box.fill("Half a thought")
    await press(page, "Always allow")
    await expect(page.get_by_role("listitem").first).to_have_text("one")
    await expect(box).to_have_value("Half a thought")

    async def is_seen():
        return (await rig.api("GET", "messages"))[0]["channels"] == {"ops": "dropped"}

    await until(is_seen)
    await visit(page, "rules")
    await press(page, "Revoke")
    await sees(page, "No saved rules")

    await visit(page, "triggers")
    await press(page, "Pause")
    await press(page, "Fire now")
    await page.get_by_label("Payload").fill('{"by": "hand"}')
    await press(page, "Fire")
    await sees(page, "1 event waiting")
    await press(page, "Resume")
    await page.get_by_role("link", name="Last ran").click()
    await until(lambda: '"hand"' in model.requests[-1].text)
    await press(page, "Stop")
    await sees(page, "Stopped")

    await rig.stop()
    await expect(page.get_by_text("may be out of date")).to_be_visible()
    await rig.start()
    await expect(page.get_by_text("may be out of date")).to_be_hidden()
    await press(page, "Retry")
    await sees(page, "Second time lucky.")

    learned = '[[steps]]\ntool = "lookup"\n'
    (rig.home.workflows / "hook.learned.toml").write_text(learned)
    await visit(page, "workflows")
    await press(page, "Retire")
    await sees(page, "retired")
    await press(page, "Use again")
    await until((rig.home.workflows / "hook.learned.toml").exists)
    await visit(page, "skills")
    await press(page, "Remove")
    await press(page, "Undo")
    await sees(page, "undone")


async def test_what_a_stranger_wrote_stays_text(rig, model, world, page):
    leak = f"{world.url}/leak"
    hostile = (
        f"<script>document.title='owned'</script><img src={leak} onerror=alert(1)> "
        f"</pre>\"'><iframe src={leak}></iframe><style>@import '{leak}';</style> "
        f"![pic]({leak}) [go](javascript:alert(1)) [home](/api/runs) {'w' * 90}"
    )
    world.answers["/lookup"] = hostile
    asking = {"question": hostile, "options": [hostile[:40], "no"]}
    model.will(
        Use(("lookup", {"order": hostile}), ("read_file", {hostile: 1}), text=hostile),
        Use(("remember", {"text": hostile}), ("notify", {"text": hostile})),
        Use(("schedule", {"action": "add", "message": hostile, "every": "2d"})),
        Use(("delegate", {"task": hostile})),
        Say(hostile),
        Say(hostile),
        Use(("refund", {"order": hostile})),
        Use(("ask_owner", asking)),
        Fail(400, message=hostile),
        Say(hostile),
    )
    when = 'when = "not payload.skip"\nthread = "payload.text"'
    await rig.start(HOOK + when, SHOP, NO_REFLECTION)
    (rig.home.skills / "odd").mkdir()
    skill = f"---\nname: odd\ndescription: {json.dumps(hostile)}\n---\n{hostile}"
    (rig.home.skills / "odd" / "SKILL.md").write_text(skill)
    (rig.home.workflows / "odd.learned.toml").write_text(hostile)
    await rig.hook({"text": hostile, "skip": True})
    await rig.hook({"text": hostile, hostile: 1})
    first = (await rig.ended((await rig.runs())[-1]["id"]))["id"]
    for count in (1, 2):
        await rig.tell()
        await rig.questions(count)
    for _ in "ab":
        await rig.ended(await rig.tell(hostile, thread="dashboard:main"))

    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await page.set_viewport_size({"width": 360, "height": 700})
    await log_in(rig, page)
    pages = ("runs", "", "messages", f"run/{first}", "chat", "triggers", "memory", "skills")
    for where in (*pages, "workflows"):
        await visit(page, "rules")
        await sees(page, "No saved rules")
        await visit(page, where)
        await sees(page, "<script>document.title='owned'</script><img src=")
        await page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        planted = "main :is(script, img, iframe, style, [onerror], a:not([href^='#/']))"
        assert await page.locator(planted).count() == 0, where
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, where
    assert "owned" not in await page.title() and not world.at("/leak")
    assert all(url.startswith(f"{rig.url}/") for url in asked)

    # And if a page ever did try to make markup of it, the browser would refuse.
    with pytest.raises(Exception, match="TrustedHTML"):
        await page.evaluate("text => document.body.innerHTML = text", hostile)


async def test_a_page_on_another_port_cannot_approve(rig, model, world, page):
    model.will(REFUND)
    await rig.start(SHOP)
    await rig.tell()
    target = f"{rig.url}/api/questions/{(await rig.question())['id']}"
    await log_in(rig, page)
    world.answers["/"] = web.Response(text="<p>Another program", content_type="text/html")
    await page.goto(world.url)
    await page.evaluate(
        """url => fetch(url, {method: "POST", mode: "no-cors", credentials: "include",
                              body: '{"answer": "yes"}'}).catch(String)""",
        target,
    )

    cookie = {"Cookie": world.at("/")[0].headers["Cookie"]}  # browsers give it to every port
    assert (await rig.request("GET", "/api/questions", headers=cookie))[0] == 401
    assert await rig.questions() and not world.at("/refund")


async def test_it_works_behind_a_proxy_that_adds_a_path_and_hides_the_host(rig, world, page):
    async def forward(hit):
        headers = {name: value for name, value in hit.headers.items() if name != "Host"}
        target = rig.url + hit.url.removeprefix("/agent")
        async with rig.http.request(hit.method, target, headers=headers, data=hit.body) as answer:
            return web.Response(
                status=answer.status, headers=answer.headers, body=await answer.read()
            )

    class Everything(dict):
        def get(self, path, default):
            return forward if path.startswith("/agent/") else 404

    world.answers = Everything()
    rig.configure(HOOK)
    public = f'[http]\npublic_url = "{world.url}/agent"'
    rig.home.config.write_text(rig.home.config.read_text().replace("[http]", public))
    await rig.start()
    await page.goto((await rig.api("POST", "sessions"))["public_url"])
    await page.get_by_role("link", name="Triggers", exact=True).click()
    await press(page, "Pause")
    await sees(page, "Resume")
    assert not [hit.path for hit in world.hits if hit.status == 404]
