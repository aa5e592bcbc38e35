"""The named atlases: their ROI codes, sources and terms. Nothing here needs a download."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bench.datasets.atlases.anatomical_names import AAL_NAMES, HARVARD_OXFORD_NAMES
from bench.datasets.atlases.roi_names import are_plain_numbers, find_columns
from bench.datasets.cohort import Atlas

ABIDE_MASKS_URL = (
    "https://raw.githubusercontent.com/preprocessed-connectomes-project/abide/"
    "fda1ec5d3f53eb97d94352e779f37c3ce46caee1/preprocessing/resources/abide_rois/"
)
SCHAEFER_URL = (  # the release that nilearn fetches
    "https://raw.githubusercontent.com/ThomasYeoLab/CBIG/"
    "v0.14.3-Update_Yeo2011_Schaefer2018_labelname/"
    "stable_projects/brain_parcellation/Schaefer2018_LocalGlobal/Parcellations/MNI/"
)
YEO_URL = (
    "https://raw.githubusercontent.com/neurodata/neuroparc/5a5e746/"
    "atlases/label/Human/Yeo-7-liberal_space-MNI152NLin6_res-2x2x2.nii.gz"
)
YEO_NETWORKS = ("Vis", "SomMot", "DorsAttn", "SalVentAttn", "Limbic", "Cont", "Default")
SCHAEFER_NAME_PATTERN = re.compile(
    r"(?:(?P<order>1?7)Networks_)?(?P<hemisphere>[LR]H)_(?P<network>"
    rf"(?:{'|'.join(YEO_NETWORKS)})(?:[ABC]|Cent|Peri)?|TempPar)_\w*\d"
)
MIN_LEFT_FIRST_FRACTION = 0.95


@dataclass(frozen=True)
class NamedAtlas:
    """Definition of an atlas that `atlas` accepts by name."""

    name: str
    description: str
    terms: str
    codes: tuple[str, ...]
    roi_names: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()  # the label image, and then any table of ROI names
    file_pattern: str = ""  # matches the names of those files in a directory or an archive
    coordinates_file: str = ""  # nilearn's table of centres, for an atlas of spheres
    # ROI centres in millimetres, by code. Unlike a checksum, they survive resampling.
    landmarks: Mapping[int, tuple[int, int, int]] = field(default_factory=dict)
    landmark_tolerance_mm: float = 8
    schaefer_order: str = ""  # "7" or "17" networks
    spurious_codes: tuple[int, ...] = ()  # labels in the image that are not ROIs

    @property
    def other_order_name(self) -> str:
        """The name of Schaefer's atlas of this size in the other network order; else ""."""
        return {"7": f"{self.name}-17", "17": self.name.removesuffix("-17")}.get(
            self.schaefer_order, ""
        )

    def to_atlas(self) -> Atlas:
        """Return the atlas without its geometry."""
        return Atlas(names=self.roi_names, codes=self.codes, name=self.name)

    def describe_displacement(
        self, codes: Sequence[str], centres: Sequence[Sequence[float]]
    ) -> str:
        """Return how the `centres` of the ROIs `codes` contradict this atlas; "" if they do not."""
        for code, centre in zip(codes, centres, strict=True):
            distance = np.linalg.norm(np.subtract(self.landmarks.get(int(code), centre), centre))
            if distance > self.landmark_tolerance_mm:
                return f"ROI {code} lies {distance:.0f} mm from its location in {self.name}"
        if self.schaefer_order:
            is_left = np.array(codes, int) <= len(self.codes) // 2
            if np.mean(is_left == (np.array(centres)[:, 0] < 0)) < MIN_LEFT_FIRST_FRACTION:
                return f"the ROIs are not ordered by hemisphere as in {self.name}"
        return ""


def _make_codes(numbers: Iterable[int], absent: Iterable[int] = ()) -> tuple[str, ...]:
    return tuple(map(str, sorted(set(numbers) - set(absent))))


def _define_schaefer(roi_count: int, order: str) -> NamedAtlas:
    stem = f"{SCHAEFER_URL}Schaefer2018_{roi_count}Parcels_{order}Networks_order"
    return NamedAtlas(
        f"schaefer{roi_count}" + ("-17" if order == "17" else ""),
        f"Schaefer's cortical parcels, in the order of {order} networks",
        "MIT licence. Cite Schaefer et al. (2018), Cerebral Cortex 28.",
        _make_codes(range(1, roi_count + 1)),
        urls=(f"{stem}_FSLMNI152_2mm.nii.gz", f"{stem}.txt"),
        file_pattern=rf"schaefer(?:2018)?\D*{roi_count}(?!\d)",
        # At every size, the last parcel is in the precuneus or the temporoparietal cortex.
        landmarks={roi_count: (7, -51, 38) if order == "7" else (58, -41, 19)},
        landmark_tolerance_mm=20,
        schaefer_order=order,
    )


_CRADDOCK_TERMS = "Non-commercial use. Cite Craddock et al. (2012), Human Brain Mapping 33."
_TALAIRACH_CODES = _make_codes(
    (100 * region + side for region in (*range(20, 68), 70, 75, 76, 77) for side in (1, 2)),
    absent=(2301, 2302, 3801, 3802, 5302, 5502, 5602),
)
_ATLASES = (
    NamedAtlas(
        "aal",
        "Automated Anatomical Labeling",
        "Cite Tzourio-Mazoyer et al. (2002), NeuroImage 15.",
        tuple(AAL_NAMES),
        tuple(AAL_NAMES.values()),
        urls=(f"{ABIDE_MASKS_URL}aal_mask_pad.nii.gz",),
        file_pattern="aal|roi_mni_v4",
        landmarks={2001: (-38, -8, 53), 4111: (-19, -16, -20), 7102: (13, -19, 9)},
    ),
    NamedAtlas(
        "cc200",
        "Craddock's functional clusters",
        _CRADDOCK_TERMS,
        _make_codes(range(1, 201)),
        urls=(f"{ABIDE_MASKS_URL}CC200.nii.gz",),
        file_pattern="cc200",
        landmarks={1: (-40, -85, 1), 67: (-28, 1, 3), 134: (25, -14, 67), 200: (-42, -32, 15)},
    ),
    NamedAtlas(
        "cc400",
        "Craddock's functional clusters",
        _CRADDOCK_TERMS,
        _make_codes(range(1, 401), absent=(33, 79, 86, 311, 358, 369, 382, 390)),
        urls=(f"{ABIDE_MASKS_URL}CC400.nii.gz",),
        file_pattern="cc400",
        landmarks={1: (-11, -49, -7), 134: (31, -71, -34), 265: (51, 26, 24), 400: (-29, 40, 33)},
    ),
    NamedAtlas(
        "dosenbach160",
        "Dosenbach's spheres",
        "Cite Dosenbach et al. (2010), Science 329.",
        _make_codes(range(1, 161)),
        urls=(f"{ABIDE_MASKS_URL}rois_3mm.nii.gz",),
        file_pattern="rois_3mm|dos",
        coordinates_file="dosenbach_2010.csv",
        landmarks={1: (6, 63, 3), 54: (-48, -12, 36), 107: (45, -51, 48), 160: (-3, -93, 12)},
        spurious_codes=(223,),
    ),
    NamedAtlas(
        "ez",
        "Eickhoff-Zilles macroanatomical labels",
        "Cite Eickhoff et al. (2005), NeuroImage 25.",
        _make_codes(range(1, 117)),
        tuple(AAL_NAMES.values()),
        urls=(f"{ABIDE_MASKS_URL}ez_mask_pad.nii.gz",),
        file_pattern="ez_",
        landmarks={1: (-37, -8, 53), 39: (-18, -19, -17), 78: (13, -19, 11), 116: (3, -45, -28)},
    ),
    NamedAtlas(
        "ho",
        "Harvard-Oxford, as in ABIDE",
        "FSL's licence: non-commercial use. Cite Desikan et al. (2006), NeuroImage 31.",
        tuple(HARVARD_OXFORD_NAMES),
        tuple(HARVARD_OXFORD_NAMES.values()),
        urls=(f"{ABIDE_MASKS_URL}ho_mask_pad.nii.gz",),
        file_pattern="ho_|harvard",
        landmarks={10: (-10, -20, 9), 1202: (-61, -28, -10), 4802: (-17, -99, 9)},
    ),
    NamedAtlas(
        "tt",
        "Talairach-Tournoux",
        "Cite Lancaster et al. (2000), Human Brain Mapping 10.",
        _TALAIRACH_CODES,
        urls=(f"{ABIDE_MASKS_URL}tt_mask_pad.nii.gz",),
        file_pattern="tt_",
        landmarks={2001: (11, -52, 18), 3701: (39, -84, 30), 7702: (-15, -3, 10)},
    ),
    NamedAtlas(
        "power",
        "Power's spheres",
        "Cite Power et al. (2011), Neuron 72.",
        _make_codes(range(1, 265)),
        coordinates_file="power_2011.csv",
    ),
    *(_define_schaefer(size, order) for order in ("7", "17") for size in range(100, 1001, 100)),
    NamedAtlas(
        "yeo7",
        "Yeo's seven networks, with the liberal mask",
        "MIT licence. Cite Yeo et al. (2011), Journal of Neurophysiology 106.",
        _make_codes(range(1, 8)),
        YEO_NETWORKS,
        urls=(YEO_URL,),
        file_pattern=r"yeo.*(?<!1)7.*liberal",
        landmarks={1: (3, -75, 4), 3: (2, -44, 37), 5: (1, 12, -28), 7: (-6, 1, 14)},
    ),
)
NAMED_ATLASES = {atlas.name: atlas for atlas in _ATLASES}
AAL = NAMED_ATLASES["aal"].to_atlas()
_ALIASES = {"aal116": "aal", "power264": "power", "dosenbach": "dosenbach160"}


def find_named_atlas(text: str) -> NamedAtlas | None:
    """Return the atlas that `text` names, in a spelling such as `Schaefer200_17Networks`."""
    key = text.strip().lower().removeprefix("rois_")
    if match := re.fullmatch(r"schaefer[-_]?(\d+)(?:[-_x](1?7)(?:n|net|networks)?)?", key):
        key = f"schaefer{match[1]}" + ("-17" if match[2] == "17" else "")
    return NAMED_ATLASES.get(_ALIASES.get(key, key))


def identify_aal(atlas: Atlas) -> Atlas:
    """Return `atlas` as the named atlas `aal` if it has most of AAL's codes or names and no other.

    An atlas that has only centres keeps them as its geometry, and gains just the ROI names.
    """
    if atlas.name:
        return atlas
    indices = find_columns(AAL.codes, atlas.codes)
    if indices is None and not atlas.centres:
        indices = find_columns(AAL.names, atlas.names)
    if indices is None or 2 * len(indices) <= len(AAL.codes):
        return atlas
    has_names = bool(atlas.names) and not are_plain_numbers(atlas.names)
    return replace(
        atlas,
        names=atlas.names if has_names else tuple(AAL.names[index] for index in indices),
        codes=tuple(AAL.codes[index] for index in indices),
        name="aal" if atlas.voxels or not atlas.centres else "",
    )
