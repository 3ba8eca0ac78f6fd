-- What a run can be found by: how its task, its event and its result begin. The rowid is its seq.
CREATE VIRTUAL TABLE run_words USING fts5(
    task, event, result, tokenize = 'unicode61 remove_diacritics 2', columnsize = 0
);

-- What runs were given to do. SQLite refuses some JSON that Python writes, such as NaN.
CREATE VIEW tasks AS
SELECT id, run, substr(json_extract(entry, '$.text'), 1, 500) AS task, (
    SELECT substr(group_concat(words, ' '), 1, 1500) FROM (
        SELECT substr(atom, 1, 1000) AS words FROM json_tree(entry, '$.events')
        WHERE type IN ('text', 'integer') LIMIT 200
    )
) AS event
FROM journal
WHERE CASE WHEN entry GLOB '{"type":"heard"*' AND json_valid(entry)
      THEN json_extract(entry, '$.source') IN ('owner', 'trigger', 'agent') END;

INSERT INTO run_words (rowid, task, event, result)
SELECT seq, task, event, substr(result, 1, 2000) FROM runs
JOIN tasks ON tasks.id = (SELECT id FROM tasks WHERE run = runs.id ORDER BY id LIMIT 1);

CREATE TRIGGER run_has_task AFTER INSERT ON journal WHEN new.entry GLOB '{"type":"heard"*' BEGIN
    INSERT INTO run_words (rowid, task, event)
    SELECT seq, task, event FROM runs JOIN tasks ON tasks.id = new.id
    WHERE runs.id = new.run AND NOT EXISTS (SELECT 1 FROM run_words WHERE rowid = seq);
END;
CREATE TRIGGER run_has_result AFTER UPDATE OF result ON runs WHEN new.result IS NOT old.result BEGIN
    UPDATE run_words SET result = substr(new.result, 1, 2000) WHERE rowid = new.seq;
END;
CREATE TRIGGER run_is_gone AFTER DELETE ON runs BEGIN
    DELETE FROM run_words WHERE rowid = old.seq;
END;
