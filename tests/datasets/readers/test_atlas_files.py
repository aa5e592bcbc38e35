"""Tables of ROIs as the option `atlas`."""

from pathlib import Path

import pytest
from named_atlases import make_headed_cohort, write_label_image

from bench import BenchError
from bench.datasets.atlases.catalogue import AAL
from bench.datasets.atlases.geometry import OTHER_NETWORK
from bench.datasets.readers.atlas_files import read_atlas

TABLE = "name,x,y,z,network\na,-1.5,-99,3,Vis\nb,4,5,6,n/a\nc,7,8,9,Vis\nd,1,1,1,Cont\ne,2,2,2,cont"


def write_table(text=TABLE):
    Path("rois.csv").write_text(text, "utf-8")
    return "rois.csv"


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y,z\na,-1.5,-99,3\nb,4,5,6",
        "\ufeffMy atlas\n\nRegion;X (mm);Y (mm);Z (mm)\r\na;−1,5;-99;3\r\nb;4;5;6\r\n;;;",
        "ROI Label,ROI Name,R,A,S\n1,a,-1.5,-99,3\n2,b,4,5,6",
        "index\tlabel\tx_mni\ty_mni\tz_mni\n0\tBackground\t\t\t\n1\ta\t-1.5\t-99\t3\n2\tb\t4\t5\t6",
    ],
)
def test_read_atlas_parses_tables_as_users_save_them(text):
    atlas = read_atlas(write_table(text))
    assert (atlas.names, atlas.centres) == (("a", "b"), ((-1.5, -99, 3), (4, 5, 6)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z\n1,2,3", "needs the columns name"),
        ("name,x,y\na,1,2", "row 2: z is missing"),
        ("name,x,y,z\na,1,2,3\nb,1,217,3", "row 3: y is 217"),
        ("name,x,y,z\na,1,2,3\n,1,2,3", "no name in row 3"),
    ],
)
def test_read_atlas_rejects_incomplete_tables(text, message):
    with pytest.raises(BenchError, match=message):
        read_atlas(write_table(text))


def test_atlas_table_follows_the_header_or_roi_names():
    cohort = make_headed_cohort("BAED", atlas=Path(write_table()))
    assert cohort.fingerprint == make_headed_cohort("BAED").fingerprint
    assert cohort.atlas.networks == (OTHER_NETWORK, "Vis", "Cont", "Cont")
    assert cohort.atlas.centres[:2] == ((4, 5, 6), (-1.5, -99, 3))
    assert make_headed_cohort((), 4, atlas="rois.csv", roi_names="BAED").atlas == cohort.atlas
    with pytest.raises(BenchError, match="the atlas has 5 ROIs, but the scans have 4"):
        make_headed_cohort((), 4, atlas="rois.csv")


def test_table_of_aal_names_is_aal_unless_it_has_centres():
    assert read_atlas(write_table("\n".join(["name", *AAL.names[:90]]))).name == "aal"
    rows = [f"{code},{name},1,2,3" for code, name in zip(AAL.codes, AAL.names, strict=True)]
    atlas = read_atlas(write_table("\n".join(["code,name,x,y,z", *rows])))
    assert (atlas.name, atlas.codes, len(atlas.centres)) == ("", AAL.codes, 116)


def test_atlas_labels_add_networks_to_an_image_but_not_to_a_table():
    rows = [f"{code}.0,R{code},N{code % 2}" for code in range(100, 0, -1)]
    labels = write_table("\n".join(["index,name,network", *rows]))
    atlas = read_atlas(write_label_image(), labels)
    assert (atlas.names[:2], atlas.networks[:2]) == (("R1", "R2"), ("N1", "N0"))
    with pytest.raises(BenchError, match="is a table with its own names"):
        read_atlas(labels, labels)
