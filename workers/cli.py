"""The `rdvi` command. Each command's code is imported only when it runs."""

import gc
import os
import signal
import sys
import traceback
from importlib.metadata import version
from typing import Any, NoReturn, get_origin

from cyclopts import App, ArgumentCollection, CycloptsError, Parameter, Token
from cyclopts.config import Env

from rdvi.errors import SetupError, UnavailableError
from workers.logs import configure_logs

_COULD_NOT_RUN = 2


class _Variables(Env):
    """cyclopts would take RDVI_WIKI_CONTACT for a part of RDVI_WIKI, and split lists at spaces."""

    def __call__(self, app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
        for argument in arguments:
            name = self._convert_argument(commands, argument)
            if (value := os.environ.get(name)) and not argument.tokens and not argument.children:
                parts = value.split(",") if get_origin(argument.hint) is tuple else [value]
                for index, part in enumerate(parts):
                    argument.append(
                        Token(keyword=name, value=part, source=self.source, index=index)
                    )


app = App(
    name="rdvi",
    help="Label verbal irony in news comments. Every flag is also a variable: --wiki is RDVI_WIKI.",
    version=lambda: version("rdvi"),
    config=_Variables("RDVI_", command=False),
    default_parameter=Parameter(negative_iterable=()),
    exit_on_error=False,
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
wiki = app.command(App(name="wiki", help="Build a store of wiki pages."))
train = app.command(App(name="train", help="Train a ranker or a detector."))
for parent, name, function, summary in (
    (app, "label", "local_commands:label", "Label a file of comments."),
    (app, "prepare", "local_commands:prepare", "Merge and quantize the models into the cache."),
    (app, "worker", "stream_commands:worker", "Label the comments on a Kafka topic."),
    (app, "serve", "http_commands:serve", "Label comments over HTTP, and on a web page."),
    (app, "doctor", "doctor_commands:doctor", "Check a worker's settings, and say what to fix."),
    (app, "replay", "stream_commands:replay", "Feed dead letters to the workers again."),
    (app, "export", "local_commands:export", "Put bundles into a Triton model repository."),
    (app, "finetune", "tuning_commands:finetune", "Teach a bundle your own labelled comments."),
    (app, "calibrate", "tuning_commands:calibrate", "Set a bundle's base rate or threshold."),
    (app, "evaluate", "evaluation_commands:evaluate", "Score the models, and run experiments."),
    (wiki, "import", "local_commands:import_wiki", "Build a store from a dump."),
    (train, "ranker", "training_commands:train_ranker", "Train SimCSE on a wiki's sentences."),
    (train, "detector", "training_commands:train_detector", "Train the prompt model."),
):
    parent.command(f"workers.{function}", name=name, help=summary)


def main() -> NoReturn:
    # A batch makes many objects and few cycles, and each full collection walks every cache.
    gc.set_threshold(50_000)
    # torch's threads would spin for one another, which slows training down on busy cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    configure_logs(json=not sys.stderr.isatty())
    sys.exit(_run() or 0)


def _run() -> Any:
    try:
        return app()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except CycloptsError:
        pass  # It has been printed.
    except (SetupError, UnavailableError, OSError) as error:
        print(f"rdvi: {error}", file=sys.stderr)
    except Exception:
        # Python's own exit code, 1, would say that only some rows were rejected.
        traceback.print_exc()
    return _COULD_NOT_RUN
