-- The stories that draw the most irony, from labels.jsonl: duckdb < examples/stories.sql
WITH labels AS (
    SELECT *, coalesce(source ->> 'offset', source ->> 'line')::BIGINT AS position
    FROM read_json('labels.jsonl', format = 'newline_delimited', columns = {
        comment_id: 'VARCHAR', news_id: 'VARCHAR', ironic: 'BOOLEAN', probability: 'DOUBLE',
        entities: 'VARCHAR[]', created_at: 'TIMESTAMP', labeled_at: 'TIMESTAMP', source: 'JSON'
    })
),
last_in_partition AS (
    FROM labels QUALIFY 1 = row_number() OVER (
        PARTITION BY comment_id, coalesce(source ->> 'partition', source ->> 'file')
        ORDER BY position DESC
    )
),
latest AS (
    FROM last_in_partition QUALIFY 1 = row_number() OVER (
        PARTITION BY comment_id ORDER BY coalesce(created_at, labeled_at) DESC, position DESC
    )
)
SELECT
    news_id AS story,
    count(*) AS comments,
    count_if(ironic) AS ironic,
    round(avg(probability), 3) AS mean_probability,
    mode(entities[1]) AS main_entity
FROM latest
GROUP BY story
ORDER BY ironic DESC, comments, story;
