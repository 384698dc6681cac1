"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

GalleryPath = Annotated[Path, typer.Argument(metavar="GALLERY", help="The gallery file.")]
DatasetPath = Annotated[
    Path, typer.Argument(metavar="DATASET", help="A folder with a folder per identity, or a CSV.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
ModelName = Annotated[
    str | None,
    typer.Option("--model", help="A .reid file, or a built-in model: builtin, builtin-tflite."),
]
Members = Annotated[str | None, typer.Option(help="Members, such as brightness,variance.")]
Pattern = Annotated[
    str | None,
    typer.Option(
        metavar="REGEX",
        help="Reads file names, by groups named identity and camera.",
    ),
]
Preset = Annotated[
    str, typer.Option(help="The recipe: default or paper, and for cnn also edge or bag-of-tricks.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Of the split and the training.")]
DeepSteps = Annotated[
    int | None, typer.Option(min=1, help="The most batches to train image, inception and cnn on.")
]
CnnNet = Annotated[str | None, typer.Option("--net", help="Of cnn, such as densenet-16x512.")]
CnnSize = Annotated[str | None, typer.Option(metavar="HxW", help="Of cnn's input: 256x128, say.")]
CnnEpochs = Annotated[int | None, typer.Option(min=1, help="Of cnn's training.")]
CnnBatch = Annotated[int | None, typer.Option(min=2, help="Photos in one of cnn's batches.")]
Shots = Annotated[
    int | None, typer.Option(min=1, help="Enrol the first N photos of each identity.")
]
Threads = Annotated[
    int | None, typer.Option(min=1, max=256, help="By default every core, or as the model says.")
]


def member_names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
