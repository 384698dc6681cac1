"""From a run to a model file: convert, run in the real runtime, recalibrate, compare, write."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edge_reid.errors import ExportError, UsageError
from edge_reid.evaluate.boards import named_board
from edge_reid.evaluate.calibration import calibrate, refit, scarcity_note
from edge_reid.export.comparison import Comparison, compare
from edge_reid.export.convert import convert
from edge_reid.export.recipe import Recipe
from edge_reid.export.retakes import rounds
from edge_reid.export.samples import net_inputs, self_test_rows
from edge_reid.files import staged
from edge_reid.model.encoder import Encoder
from edge_reid.model.file import MAX_BYTES, Model, pack_model
from edge_reid.model.fusion import CONCAT, FUSION_NET, LEARNED, NN_TRIPLET
from edge_reid.model.heads import choose_heads
from edge_reid.model.members import CNN, JUDGE, LOCAL, choose_members
from edge_reid.model.runtime import load_net
from edge_reid.train.cnn.nets import CnnNet
from edge_reid.train.fusions import fit_encoder
from edge_reid.train.nets import is_delicate, one_torch_thread, torch_encoder
from edge_reid.train.run import FITTING, Run, held_out_photos, kept_photos, load_run

LOCAL_BATCH = 16  # a TFLite net's fixed batch; every look asks for a multiple of it
PASSES = 8  # over a net's rows, which bounds the memory of a large one
FINER = {"int8": "fp16", "fp16": "fp32"}


@dataclass(frozen=True)
class Exported:
    model: Model
    agreement: Mapping[str, float]  # by net: the share of bits equal to the trained net's
    comparison: Comparison
    note: str | None


def export(folder: Path, recipe: Recipe, out: Path) -> Exported:
    """Write `out`, or raise ExportError and write nothing."""
    run = load_run(folder)
    if recipe.heads is not None:
        run = _keeping(run, recipe.heads)
    offered = [member.name for member in run.manifest.members]
    names = choose_members(offered if recipe.members is None else recipe.members, offered)
    chosen = run.encoder().subset(names)
    fusion = (recipe.fusion or run.manifest.fusion) if len(chosen.global_members) > 1 else CONCAT
    if fusion in LEARNED and run.manifest.fusion not in LEARNED:
        raise UsageError(
            f"this run keeps no photos to fit {fusion} on: train with --fusion {fusion}"
        )
    fitting = kept_photos(folder, FITTING) if fusion in LEARNED else ()
    with held_out_photos(folder, run) as samples, TemporaryDirectory() as temp, one_torch_thread():
        inputs = net_inputs(chosen, rounds(samples, Path(temp)))
        blobs = _convert(run, chosen, fusion, inputs, recipe)
        if (size := sum(map(len, blobs.values()))) > MAX_BYTES:
            raise ExportError(
                f"nothing was written: the nets take {size:,} bytes, and the limit is "
                f"{MAX_BYTES:,}. Try a lower --precision, or fewer --heads."
            )
        nets = {net: load_net(recipe.target, blob) for net, blob in blobs.items()}
        # Both sides of the comparison get this fusion, or it would measure the luck of two fits.
        fused, originals = fit_encoder(fusion, Encoder(chosen.members, nets), fitting, 0), run.nets
        if fused.net is not None:
            rows = np.hstack([nets[m.name](inputs[m.name]) for m in chosen.global_members])
            blob = convert(
                fused.net, _halves(rows)[0], recipe.target, recipe.precision_of(None), signs=True
            )
            inputs[FUSION_NET], blobs[FUSION_NET] = rows, blob
            nets[FUSION_NET] = load_net(recipe.target, blob)
            originals = {**originals, FUSION_NET: fused.net}
        trained = torch_encoder(fused.members, originals, fusion)
        exported = Encoder(fused.members, nets, fusion)
        agreement = _check_bits(trained, exported, inputs, recipe)
        before = calibrate(trained, samples)
        after = refit(exported, samples, before)
        comparison = compare(
            (trained, before), (exported, after), rounds(samples, Path(temp)), recipe
        )
    measure, loss = comparison.worst()
    if loss > recipe.budget:
        raise ExportError(
            f"nothing was written: {measure} is {loss:.2f} points worse than the trained model's "
            f"over {comparison.exported.queries:,} queries, and the budget is {recipe.budget:g}. "
            + _advice(min(agreement, key=lambda net: agreement[net]), trained, recipe, "budget")
        )

    members = tuple(replace(m, precision=recipe.precision_of(m)) for m in trained.members)
    precisions = sorted({recipe.precision_of(member) for member in members})
    manifest = replace(
        run.manifest,
        members=members if len(precisions) > 1 else trained.members,
        fusion=fusion,
        threshold=after,
        target=recipe.target,
        precision="+".join(precisions),
        threads=named_board(recipe.device).threads if recipe.device else None,
    )
    tests = {net: self_test_rows(net, rows) for net, rows in inputs.items()}
    model = Model(pack_model(manifest, blobs, tests, run.seen), str(out))
    with staged(out) as draft:
        draft.write_bytes(model.blob)
    return Exported(model, agreement, comparison, scarcity_note(samples))


def _keeping(run: Run, wanted: str) -> Run:
    members, net = {member.name: member for member in run.manifest.members}, run.nets.get(CNN)
    if not isinstance(net, CnnNet):
        raise UsageError(f"only a run with the {CNN} member has heads: leave out --heads")
    heads = choose_heads(wanted, members[CNN].heads)
    members[CNN] = members[CNN].keeping(heads)
    manifest = replace(run.manifest, members=tuple(members.values()))
    return replace(run, manifest=manifest, nets={**run.nets, CNN: net.keeping(heads)})


def _convert(
    run: Run, chosen: Encoder, fusion: str, inputs: Mapping[str, np.ndarray], recipe: Recipe
) -> dict[str, bytes]:
    return {
        net: convert(
            run.nets[net],
            _halves(inputs[net])[0],
            recipe.target,
            recipe.precision_of(member),
            batch=LOCAL_BATCH if net == LOCAL else 1,
            # The search reads the magnitudes of `local`'s outputs too, as a fusion net does.
            signs=member.name != LOCAL and fusion != NN_TRIPLET,
            weights_only=is_delicate(member),
        )
        for member in chosen.members
        for net in member.nets
    }


def _halves(rows: np.ndarray) -> list[np.ndarray]:
    """The rows that calibrate int8, and those that measure what it lost."""
    return np.array_split(rows, 2)


def _check_bits(
    trained: Encoder, exported: Encoder, inputs: Mapping[str, np.ndarray], recipe: Recipe
) -> dict[str, float]:
    """Each net on its own, so that a strong member cannot hide a wrecked one."""
    agreement = {}
    for net, rows in inputs.items():
        unseen = _halves(rows)[1]
        before, after = (
            np.concatenate([encoder.nets[net](some) for some in np.array_split(unseen, PASSES)])
            for encoder in (trained, exported)
        )
        agreement[net] = float(np.mean(((before > 0) == (after > 0)) & np.isfinite(after)))
        if agreement[net] < recipe.bit_agreement:
            raise ExportError(
                f"nothing was written: only {agreement[net]:.1%} of the {net} net's bits equal the "
                f"trained net's, and the recipe asks for {recipe.bit_agreement:.1%}. "
                + _advice(net, trained, recipe, "bit_agreement")
            )
    return agreement


def _advice(weakest: str, trained: Encoder, recipe: Recipe, limit: str) -> str:
    member, ways = LOCAL if weakest == JUDGE else weakest, []
    owner = next((each for each in trained.members if each.name == member), None)
    if finer := FINER.get(recipe.precision_of(owner)):
        if member not in recipe.precisions:
            ways.append(f"--precision {finer}")
        if owner:
            ways.append(f'{member} = "{finer}" under [precisions] in a recipe')
    if len(trained.members) > 1 and owner:
        ways.append(f"--members without {member}")
    return f"Try {', or '.join([*ways, f'a looser {limit} in a recipe'])}."
