import io

import numpy as np
import pandas as pd
import pytest

from biosym import InputError, read_table

PLATE = "Time (h),A1,A2,A3,B1,B2,B3\n0,0.1,0.6,0.4,0.3,0.8,0.2\n1,0.2,1.3,0.8,0.4,1.3,OVRFLW\n"
MAPS = {
    "list": "Well,content,dose\nA01,blank,0\nB01,blank,0\nA02,control,0\nB02,control,0\nA03,drug,1\nB03,drug,10\n",
    "ranges": "Plate map\nwells;content;dose\nA1:B1;Blank;\nA2, B2;Control;0\nA3-B3;drug;\nA3;;1\nB3;;10\n",
    "row and column": "row,col,content,dose\nA,1,BLK,\nB,1,BLK,\nA,2,ctrl,0\nB,2,ctrl,0\nA,3,drug,1\nB,3,drug,10\n",
    "grids": "content\n,1,2,3\nA,blank,vehicle,drug\nB,blank,vehicle,drug\n\ndose\n,1,2,3\nA,,0,1\nB,,0,10\n",
    "one grid": "dose,1,2,3\nA,blank,control,1\nB,blank,control,10\n",
}


@pytest.mark.parametrize("shape", MAPS)
def test_blanks_and_controls(read, shape):
    table = read(PLATE, layout=io.StringIO(MAPS[shape])).set_index(["well", "time"])
    assert table.loc[("A3", 0), ["raw", "value", "percent_of_control", "dose"]].tolist() == pytest.approx(
        [0.4, 0.2, 40, 1]
    )
    assert table.loc[("A3", 1), ["value", "percent_of_control"]].tolist() == pytest.approx([0.5, 50])
    assert table.loc[("B3", 1), ["raw", "value", "percent_of_control"]].tolist() == [">1.3", ">1", ">100"]
    assert np.isnan(table.loc[("A1", 0), "dose"])


def test_each_medium_has_its_own_blank(read):
    layout = pd.DataFrame(
        {"well": ["A1", "A2", "B1", "B2"], "strain": ["blank", "wt"] * 2, "medium": ["LB", "LB", "M9", "M9"]}
    )
    table = read(PLATE, layout=layout)
    assert table.query("strain == 'wt'")["value"].tolist() == pytest.approx([0.5, 1.1, 0.5, 0.9])
    assert "leaves out 2 wells: A3, B3" in " ".join(table.attrs["notes"])


def test_channels_have_their_own_blanks(read):
    table = read(f"OD\n{PLATE}\nGFP\n{PLATE.replace('0.', '10.')}", layout=io.StringIO(MAPS["list"]))
    assert table.query("well == 'A3' and time == 0")["value"].tolist() == pytest.approx([0.2, 0.2])


def test_labels_can_be_chosen(read):
    layout = pd.DataFrame({"well": ["A1", "A2", "A3"], "role": ["negative control", "positive control", "x"]})
    table = read(PLATE, layout=layout)
    assert "percent_of_control" not in table
    assert "--control" in table.attrs["notes"][-1]
    table = read(PLATE, layout=layout, blank="negative control", control="Positive control")
    assert table.query("well == 'A3'")["percent_of_control"].tolist() == pytest.approx([60, 600 / 11])
    assert "raw" not in read(PLATE, layout=io.StringIO(MAPS["list"]), blank="none")
    with pytest.raises(InputError, match="Did you mean 'positive control'"):
        read(PLATE, layout=layout, control="positiv control")


def test_a_tidy_table_takes_a_map(read):
    content = "Well,Time,OD\nA01,0.0,0.1\nA02,0.1,0.5\nA01,1.0,0.2\nA02,1.1,0.9\n"
    table = read(content, layout=pd.DataFrame({"well": ["A1", "A2"], "blank": [True, False]}))
    assert table["OD"].tolist() == pytest.approx([0, 0.4, 0, 0.7])


def test_the_map_may_be_a_sheet(workbook):
    def rows(text):
        return [line.split(",") for line in text.splitlines()]

    table = read_table(workbook(map=rows(MAPS["list"]), data=rows(PLATE)), layout="map")
    assert table.query("well == 'A3'")["value"].tolist() == pytest.approx([0.2, 0.5])


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("well,dose\nA1,1\nA1,2\n", "well A1 more than one 'dose'"),
        ("well,dose\nH1,1\nH2,2\n", "are not those of the file"),
        ("sample,dose\na,1\nb,2\n", "no column of wells"),
    ],
)
def test_bad_maps(read, layout, message):
    with pytest.raises(InputError, match=message):
        read(PLATE, layout=io.StringIO(layout))


def test_a_map_with_dates_and_no_wells_is_refused(read):
    layout = pd.DataFrame({"well": [None], "date": pd.to_datetime(["2024-01-02"])})
    with pytest.raises(InputError, match="plate map"):
        read("well,value\nA1,1\nA2,2\n", layout=layout)
