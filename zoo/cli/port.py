from typing import Annotated

from typer import Argument, Option

from zoo.cli import options
from zoo.cli.ci import CiFiles
from zoo.cli.terminal import exit_with, show, show_json, show_notes, show_table, show_verdict, working
from zoo.reports.summary import Case, Summary

_SOURCES = "Hugging Face names, module:function factories, saved torch.export programs, GraphNet folders, or cards."


def run(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help=_SOURCES)],
    backend: Annotated[
        str | None, Option(help="torch_to_paddle, nope, to_static, inference or cinn.", show_default="torch_to_paddle")
    ] = None,
    level: Annotated[int, Option(help="The tolerance level t at which a sample passes.")] = -4,
    sample: Annotated[int | None, Option(metavar="N", help="Port only N samples, drawn at random.")] = None,
    seed: Annotated[int, Option(help="The seed of that draw.")] = 0,
    max_values: Annotated[
        float | None, Option(help="Take only GraphNet samples with fewer values in weights and inputs, such as 35e6.")
    ] = None,
    jobs: Annotated[int, Option(help="How many samples run at once. They share out the cores.")] = 1,
    timeout: Annotated[float, Option(help="Seconds for each sample.", min=1)] = 900,
    device: Annotated[str, Option(help=options.DEVICE_HELP)] = "cpu",
    out: options.Out = None,
    resume: Annotated[bool, Option("--resume/--restart", help="Keep the samples that --out already has.")] = True,
    trust_code: options.TrustCode = False,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
) -> None:
    """Port PyTorch models to Paddle, prove them against PyTorch, and score them.

    A GraphNet sample, a factory or a saved program is Python code and is executed: port only what you trust.
    """
    from zoo.jobs.port import port

    ci = CiFiles("port", junit, markdown)
    with ci.guarding(), working() as progress:
        options.trust(trust_code, [source for source in sources if source.endswith(".toml")])
        result = port(
            sources,
            backend=backend,
            device=device,
            level=level,
            seconds=timeout,
            out=out,
            resume=resume,
            sample=sample,
            seed=seed,
            max_values=max_values,
            jobs=jobs,
            progress=progress,
        )
    cases = [
        Case(each.name, "pass" if each.passes(level) else "fail", each.detail or each.status) for each in result.samples
    ]
    grouped = list(result.grouped_tables().values())
    ci.write(Summary(result.verdict, result.reason, cases=cases, tables=[*grouped, result.rows()], notes=result.notes))
    if as_json:
        show_json(result)
    else:
        show_table(result.rows())
        for table in grouped:
            show("")
            show_table(table)
        show_notes(result.notes)
        if result.resumed:
            show_notes([f"{result.resumed:,} samples are from an earlier run"])
        show_verdict(result.verdict, result.reason, result.folder)
    exit_with(result.verdict)
