"""From a photo to its codes, through nets of any runtime, or of torch."""

from collections.abc import Iterable, Mapping

import numpy as np

from edge_reid.features.photo import Photo
from edge_reid.features.points import POINTS, cut_patches, patch_frame
from edge_reid.model.codes import Codes, pack_signs
from edge_reid.model.fusion import CONCAT, FUSED_BITS, FUSION_NET, NN_TRIPLET
from edge_reid.model.members import LOCAL, Member
from edge_reid.model.runtime import Net

UPRIGHT = patch_frame()


class Encoder:
    def __init__(
        self, members: Iterable[Member], nets: Mapping[str, Net], fusion: str = CONCAT
    ) -> None:
        self.members, self.nets, self.fusion = tuple(members), nets, fusion
        self.global_members = tuple(member for member in self.members if member.name != LOCAL)
        self.has_local = len(self.global_members) < len(self.members)
        self.has_heads = any(member.heads for member in self.members)
        self.bits = FUSED_BITS if fusion == NN_TRIPLET else sum(m.bits for m in self.global_members)

    def subset(self, names: Iterable[str]) -> "Encoder":
        """Codes are simply joined where one global member is left, or the fusion net lacks one."""
        names = set(names)
        kept = sum(member.name in names for member in self.global_members)
        needed = len(self.global_members) if self.fusion == NN_TRIPLET else 2
        members = (member for member in self.members if member.name in names)
        return Encoder(members, self.nets, self.fusion if kept >= needed else CONCAT)

    def global_outputs(self, photo: Photo) -> np.ndarray:
        """float32[bits], whose signs are the global code."""
        if self.fusion != NN_TRIPLET:
            return self.joined_outputs(photo)
        net = self.nets[FUSION_NET]
        if net not in photo.outputs:
            photo.outputs[net] = net(self.joined_outputs(photo)[None])[0]
        return photo.outputs[net]

    def joined_outputs(self, photo: Photo) -> np.ndarray:
        outputs = [self.member_outputs(photo, member) for member in self.global_members]
        return np.concatenate(outputs) if outputs else np.empty(0, np.float32)

    def member_outputs(self, photo: Photo, member: Member) -> np.ndarray:
        net = self.nets[member.name]
        if net not in photo.outputs:
            photo.outputs[net] = net(member.feature(photo)[None])[0]
        return photo.outputs[net]

    def local_outputs(
        self, photo: Photo, count: int, frame: np.ndarray | None = None
    ) -> np.ndarray:
        """float32[n, 128] for the strongest points, with patches upright or on `frame`'s axes."""
        net, samples, points = self.nets[LOCAL], photo.patch_maps.samples, photo.points[:count]
        if frame is not None:
            return net(cut_patches(samples, points, frame))
        known = photo.outputs.get(net)
        if known is None:
            photo.outputs[net] = net(cut_patches(samples, points, UPRIGHT))
        elif len(known) < len(points):
            more = net(cut_patches(samples, points[len(known) :], UPRIGHT))
            photo.outputs[net] = np.concatenate([known, more])
        return photo.outputs[net][:count]

    def encode(self, photo: Photo) -> Codes:
        joined = pack_signs(self.global_outputs(photo))
        if not self.has_local:
            return Codes.without_points(joined)
        local = pack_signs(self.local_outputs(photo, POINTS))
        return Codes(
            joined, local, photo.offsets[:POINTS], (photo.log.shape[0], photo.log.shape[1])
        )
