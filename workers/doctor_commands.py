"""`rdvi doctor`."""

from collections.abc import AsyncIterator

from rdvi.checkup import Finding, check_knowledge, check_models
from rdvi.errors import SetupError
from rdvi.lists import ListReader
from rdvi.models.bundle import Bundle
from rdvi.settings import ModelSettings, Switch, TritonSettings, WikiSettings
from streams.checkup import check_kafka
from workers.settings import FieldSettings, KafkaSettings, TopicSettings


async def doctor(
    *,
    skip_kafka: Switch = False,
    wikis: WikiSettings = WikiSettings(),
    kafka: KafkaSettings = KafkaSettings(),
    topics: TopicSettings = TopicSettings(),
    fields: FieldSettings = FieldSettings(),
    triton: TritonSettings = TritonSettings(),
    models: ModelSettings = ModelSettings(),
) -> int:
    """Check the models, the wiki, the broker and the topics, and say how to fix what is wrong.

    Give it a worker's settings. It exits with 1 if a check fails.

    Parameters
    ----------
    skip_kafka
        For a machine that only labels files or serves HTTP.
    """
    bundles: dict[str, Bundle] = {}

    async def of_models() -> AsyncIterator[Finding]:
        bundles.update(models.bundles())
        yield Finding("ok", "model", f"the bundles for {', '.join(bundles)} are whole")
        async for finding in check_models(bundles, models, triton):
            yield finding

    async def of_kafka() -> AsyncIterator[Finding]:
        read = ListReader(fields.comment_field, fields.news_field)
        async for each in check_kafka(
            kafka.connection(), topics.topics(), read.news, read.comments
        ):
            yield each

    checks = {"model": of_models(), "wiki": check_knowledge(bundles, wikis)}
    if not skip_kafka:
        checks["broker"] = of_kafka()
    failed = False
    for part, findings in checks.items():
        try:
            async for finding in findings:
                failed |= _show(finding)
        except SetupError as error:
            # Its message has the remedy.
            failed |= _show(Finding("failed", part, str(error)))
    return int(failed)


def _show(finding: Finding) -> bool:
    print(f"{finding.level:8}{finding.part:7}{finding.fact}", flush=True)
    if finding.remedy:
        print(f"{'':8}{'fix':7}{finding.remedy}", flush=True)
    return finding.level == "failed"
