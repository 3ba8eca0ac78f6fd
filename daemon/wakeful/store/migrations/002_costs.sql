-- The model calls that have ended, by the owner's day. These rows outlive the runs.
CREATE TABLE costs (
    day TEXT NOT NULL,
    trigger TEXT NOT NULL,
    model TEXT NOT NULL,
    model_calls INTEGER NOT NULL,
    usd REAL NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    PRIMARY KEY (day, trigger, model)
) STRICT, WITHOUT ROWID;

-- Each reply or fault in the journals belongs to the request before it.
INSERT INTO costs
SELECT
    owners_day(json_extract(request.entry, '$.at')),
    runs.trigger,
    json_extract(request.entry, '$.model'),
    sum(json_extract(reply.entry, '$.type') = 'replied'),
    total(json_extract(reply.entry, '$.usd')),
    total(json_extract(reply.entry, '$.usage.input')),
    total(json_extract(reply.entry, '$.usage.output')),
    total(json_extract(reply.entry, '$.usage.cache_read')),
    total(json_extract(reply.entry, '$.usage.cache_write'))
FROM journal AS reply
CROSS JOIN runs ON runs.id = reply.run
CROSS JOIN journal AS request ON request.id = (
    SELECT id FROM journal
    WHERE run = reply.run AND id < reply.id AND entry GLOB '{"type":"requested"*'
    ORDER BY id DESC LIMIT 1
)
WHERE substr(reply.entry, 1, 17) IN ('{"type":"replied"', '{"type":"faulted"')
    AND json_valid(reply.entry)  -- Python writes a model's NaN, which SQLite does not read
GROUP BY 1, 2, 3;

-- So that pruning finds the prefixes that no run uses.
CREATE INDEX journal_by_prefix ON journal (prefix) WHERE prefix IS NOT NULL;
