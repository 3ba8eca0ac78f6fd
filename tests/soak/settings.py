"""The soak's wakeful.toml."""

from tests.soak.model import MAX_TOKENS, USD_PER_INPUT, USD_PER_OUTPUT

USD_PER_SPENDING_RUN = 0.055
BASE = """
[http]
listen = "{listen}"
public_url = "http://{listen}"
token = "{token}"

[owner]
timezone = "UTC"
channels = {channels}
escalate_after = "3m"
answer_within = "1000d"

[limits]
usd_per_day = {usd_per_day}

[models.main]
provider = "openai"
model = "soaked"
api_key = "${{MODEL_KEY}}"
base_url = "{model}"
price = {{ input = {input}, output = {output} }}
max_tokens = {max_tokens}
context_window = 16000
timeout = "3s"

[agents.main]
private_hosts = ["127.0.0.1"]

[agents.thrifty]
max_usd = {usd_per_run}

[tools.refund]
description = "Refund an order."
parameters = {{ type = "object", properties = {{ order = {{}}, amount = {{ type = "number" }} }} }}
url = "{shop}/refund"
timeout = "3s"

[tools.lookup]
description = "Look up an order."
parameters = {{ type = "object", properties = {{ order = {{}} }} }}
url = "{shop}/lookup"
headers = {{ X-Key = "${{SHOP_KEY}}" }}
risk = "low"
timeout = "3s"

[[rules]]
tool = "refund"
when = "args.amount < 20"
then = "allow"

[learning]
embeddings = false

[workflows.pay]
result = "{{{{ steps.note }}}}"
steps = [
  {{ tool = "lookup", args = {{ order = "order-{{{{ payload.n }}}}" }} }},
  {{ id = "note", prompt = "Write a note." }},
  {{ tool = "refund", args = {{ order = "order-{{{{ payload.n }}}}", amount = 500 }} }},
]

[triggers.cron]
type = "cron"
every = "1m"
message = "Tick-{{{{ now.timestamp() }}}}"
"""
HOOK = 'type = "webhook"\nsignature = "none"'
JOB = 'prompt = "Do the job."'


def usd_per_day(events):
    """Low enough that the cap is met a few times."""
    return max(0.5, events / 400)


def trigger(name, *keys):
    return "\n".join([f"[triggers.{name}]", *keys, "max_runs_per_hour = 0"])


def toml(rig, token, model, shop, senders, phones, events):
    base = BASE.format(
        listen=rig.public_url.removeprefix("http://"),
        token=token,
        channels=[*phones],
        usd_per_day=usd_per_day(events),
        model=model.url,
        input=USD_PER_INPUT * 1e6,
        output=USD_PER_OUTPUT * 1e6,
        max_tokens=MAX_TOKENS,
        usd_per_run=USD_PER_SPENDING_RUN,
        shop=shop.url,
    )
    sections = [
        base,
        *(phone.config() for phone in phones.values()),
        *(trigger(name, sender.keys, JOB) for name, sender in senders.items()),
        *(
            trigger(f"to-{n}", HOOK, JOB, f'report_to = "{n}"', f'ask_via = ["{n}", "webhook"]')
            for n in phones
            if n != "webhook"
        ),
        trigger("to-webhook", HOOK, JOB),
        trigger("workflow", HOOK, 'workflow = "pay"'),
        trigger("habit", HOOK, JOB),
        trigger("spend", HOOK, JOB, 'agent = "thrifty"'),
        trigger("say", HOOK, 'message = "Said-{{ payload.n }}-0"'),
    ]
    return "\n\n".join(sections)
