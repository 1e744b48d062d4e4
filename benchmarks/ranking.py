"""How often the top segment holds the answer to a question of CMRC 2018, for each ranking."""

import random
from pathlib import Path
from typing import get_args

import cyclopts
import orjson

from benchmarks.feeds import DATA
from rdvi.entities import read
from rdvi.models.bundle import open_bundles
from rdvi.models.engines import Hardware
from rdvi.models.local import LocalModels
from rdvi.models.manifest import RankingMethod
from rdvi.ranking import Query, Ranking
from rdvi.wiki.pages import Page
from rdvi.words import terms


async def measure(
    *,
    data: Path = DATA,
    model: tuple[Path, ...] = (),
    distractors: int = 4,
    seed: int = 0,
) -> None:
    """Each question gets its own passage, shuffled among others. Every question has an answer, so
    no segment is held back as off topic. Odd passages are for tuning, and even ones for reports.
    """
    articles = orjson.loads((data / "cmrc2018/trial.json").read_bytes())["data"]
    passages = [passage for article in articles for passage in article["paragraphs"]]
    pages = [Page(each["id"], "", None, each["context"]) for each in passages]
    bundles = open_bundles(model)
    ranking, chance = Ranking(LocalModels(bundles, Hardware())), random.Random(seed)
    for half, first in (("tune", 0), ("report", 1)):
        queries, answers = [], []
        for passage, page in zip(passages[first::2], pages[first::2], strict=True):
            for question in passage["qas"]:
                others = chance.sample([each for each in pages if each is not page], distractors)
                among = dict.fromkeys(
                    chance.sample([page, *others], distractors + 1), frozenset[str]()
                )
                keywords = list(dict.fromkeys(terms(read(question["question"]).keywords)))
                queries.append(Query(question["question"], "", keywords, frozenset(), among, 0))
                answers.append((page.title, question["answers"][0]["text"]))
        result: dict[str, object] = {"half": half, "questions": len(queries)}
        for method in get_args(RankingMethod):
            settings = bundles["zh"].manifest.retrieval.model_copy(update={"ranking": method})
            found = await ranking.top_segments("zh", queries, settings)
            hits = sum(
                best.title == title and answer in best.text
                for (best, *_), (title, answer) in zip(found, answers, strict=True)
            )
            result[method] = round(hits / len(queries), 3)
        print(orjson.dumps(result).decode())


if __name__ == "__main__":
    cyclopts.run(measure)
