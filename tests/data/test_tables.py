"""One table, saved and typed in many ways."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpsp_ray.data.importing import tables
from fpsp_ray.errors import UserError

HEAD = "subject,image,x,y,duration\n"
CLEAN = HEAD + "007,wide.png,1390.5,113,0.228\nNA,Tall é.png,20.25,200,1.25\n007,plain.jpg,733,349.75,0.3\n"
ROWS = [
    ("007", "wide.png", 1390.5, 113, 0.228),
    ("NA", "Tall é.png", 20.25, 200, 1.25),
    ("007", "plain.jpg", 733, 349.75, 0.3),
]
COMMAS = CLEAN.replace(",", ";").replace(".", ",").replace(",png", ".png").replace(",jpg", ".jpg")
SAME = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("Tall é", "T").replace(",", " ").replace("T.png", '"Tall é.png"'),
    "space and quotes": CLEAN.replace(",", ", ").replace("wide.png", '"wide.png"').replace("113", '"113"'),
    "decimal commas": COMMAS,
    "thousands points": COMMAS.replace("1390", "1.390"),
    "thousands spaces": COMMAS.replace("1390", "1\xa0390"),
    "thousands commas": CLEAN.replace("1390.5", '"1,390.5"'),
    "other spellings": CLEAN.replace("1390.5", "1.3905E+3").replace("113", "１１３").replace("733", "+733.0"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": COMMAS.replace("\n", "\r\n").encode("utf-16"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.strip(),
    "titles": "sep=,\nStudy 4, x and y of all\n\n# exported today\n" + CLEAN,
    "empty rows": CLEAN.replace("\nNA", "\n\n,,,,\n  \n# a pause\nNA") + "\n,,\n",
    "total": CLEAN + "Total,,2143.75,662.75,1.778\n",
    "joined files": CLEAN.replace("\nNA", f"\n{HEAD}NA"),
    "header words": CLEAN.replace(HEAD, " Participant ID ,STIMULUS,Fix_X [px],fixY,Duration (s)\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "milliseconds": CLEAN.replace("0.228", "228").replace("1.25\n", "1250\n").replace("0.3", "300"),
    "image spellings": CLEAN.replace("wide.png", "WIDE").replace("é", "e\u0301").replace("plain", "C:\\study\\plain"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_table_saved_another_way_reads_the_same(imported, rows, content):
    assert rows(imported(content)) == ROWS


REFUSED = {
    "is empty": "",
    "a header and no rows": HEAD,
    "no header with the columns 'x' and 'y'.*'left', 'top'": CLEAN.replace("x,y", "left,top"),
    "row 6 has 3 cell.*cut short": "Title\n\n" + CLEAN[:-12],
    "row 2 has 6 cell.*quotes": CLEAN.replace("1390.5", "1390,5"),
    "row 5: 'about 20' under 'x'": CLEAN.replace("\nNA", "\n\n \nNA").replace("20.25", "about 20"),
    "row 3: there is no image 'Tall e.png'.*Did you mean 'Tall é.png'": CLEAN.replace("é", "e"),
    "row 3 names no subject": CLEAN.replace("NA", ""),
    "row 4: the subjects 'na' and 'NA' differ only in case": CLEAN.replace("007,plain", "na,plain"),
    "mixes decimal points and commas": COMMAS.replace("20,25", "20.25"),
    "--encoding cp1252": CLEAN.encode("cp1252"),
    "could be the subject: 'participant', 'user'": "participant,user,image,x,y\na,b,wide,5,5\n",
    "could be the x": "subject,image,x,X,y\na,wide,5,6,7\n",
    "names the viewer": CLEAN.replace("subject", "vp"),
    "names the image": CLEAN.replace("image", "bild"),
    "no fixation in s.*--duration-unit": SAME["milliseconds"].replace("duration", "duration_s"),
    "cut short or damaged": b"PAR1 and no more",
    "cut short or damaged: export": b"PK\x03\x04 and no more",
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=REFUSED)
def test_a_bad_table_is_refused_with_its_cause(imported, message, content):
    with pytest.raises(UserError, match=message):
        imported(content)


@pytest.mark.parametrize(("cell", "thousands", "decimals"), [("1.390", "comma", "point"), ("1,390", "point", "comma")])
def test_a_mark_that_could_be_either_is_asked_about(imported, rows, cell, thousands, decimals):
    content = f"subject;image;x;y\na;wide;733;300\na;wide;{cell};300\n"
    with pytest.raises(UserError, match=rf"row 3: .*{cell}.*--decimal"):
        imported(content)
    assert rows(imported(content, "--decimal", thousands))[1][2] == 1390
    assert rows(imported(content, "--decimal", decimals))[1][2] == 1.39
    assert rows(imported(content.replace("733", "73" + cell).replace(f";{cell}", f";2{cell}")))[1][2] == 21.39


def test_options_answer_what_the_file_does_not(imported, rows):
    assert rows(imported(CLEAN.encode("cp1252"), "--encoding", "Windows-1252")) == ROWS
    renamed = CLEAN.replace(HEAD, "vp,bild,left,top,dauer\n")
    pairs = "Subject=VP", "image=bild", "x=left", "y=top", "duration=dauer"
    assert rows(imported(renamed, *(f"--column={pair}" for pair in pairs))) == ROWS


def test_what_is_left_out_is_counted(imported, rows):
    extra = "007,wide,.,.,0.1\n007,wide,n/a,5,0.1\n007,wide,−5,5,0.1\n007,,5,5,0.1\n007,cross.bmp,5,5,0.1\n"
    dataset = imported(CLEAN + extra, "--skip-unknown-images")
    assert rows(dataset) == ROWS
    assert {note for note in dataset.notes if note.startswith("Dropped")} == {
        "Dropped 1 row(s) that name no image.",
        "Dropped 2 fixation(s) with no position.",
        "Dropped 1 fixation(s) on images outside the study.",
        "Dropped 1 fixation(s) off the image.",
    }


def test_a_loss_that_cannot_be_proved_is_still_said(imported):
    assert any("cut short, row 4" in note for note in imported(CLEAN[:-2]).notes)
    unclosed = 'subject,image,x,y,remark\na,wide,500,50,"tired\nb,wide,600,60,\nc,wide,700,70,"\n'
    assert any(note.startswith("2 line(s)") for note in imported(unclosed).notes)


def test_workbooks_and_parquet(imported, rows, tmp_path):
    table = pd.DataFrame(ROWS, columns=HEAD.strip().split(","))
    table.to_parquet(tmp_path / "gaze.parquet")
    with pd.ExcelWriter(tmp_path / "gaze.xlsx") as book:
        pd.DataFrame({"Read me": ["hello"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Gaze", startrow=2, startcol=1, index=False)
    with pd.ExcelWriter(tmp_path / "sheets.xlsx") as book:
        for subject, own in table.groupby("subject"):
            own.drop(columns="subject").to_excel(book, sheet_name=subject, index=False)
    for name in ("gaze.parquet", "gaze.xlsx", "sheets.xlsx"):
        assert sorted(rows(imported(tmp_path / name))) == sorted(ROWS)
    table.assign(subject=[10, 2, 10]).to_excel(tmp_path / "numbered.xlsx", index=False)
    assert imported(tmp_path / "numbered.xlsx").subjects == ("2", "10")


@pytest.mark.parametrize("limit", ["MAX_TEXT_BYTES", "MAX_ROWS"])
def test_limits(imported, monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 2)
    with pytest.raises(UserError, match=r"limit (is|of) 2\b"):
        imported(CLEAN)


SUBJECTS = st.sampled_from(["007", "<script>", "=1+1", "a@b (2)", "../x", 'a,"b";c', "null", "1e3", "山田", "#1"])
POINTS = st.tuples(SUBJECTS, st.integers(20_000, 79_999), st.integers(0, 59_999))


@given(
    st.lists(POINTS, min_size=1, max_size=12, unique_by=lambda point: point[1] // 2000),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_dialect_keeps_names_and_numbers(imported, frame, points, separator, mark, encoding, end):
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=end)
    writer.writerow(["Y", "subject", "image", "X"])
    for subject, *position in points:
        x, y = (f"{value / 100:.2f}".replace(".", mark) for value in position)
        writer.writerow([y, subject, "plain", x])
    table = frame(imported(text.getvalue().encode(encoding)))
    assert list(table.subject) == [point[0] for point in points]
    np.testing.assert_allclose(table[["x", "y"]] * 100, [point[1:] for point in points], rtol=1e-6)


@given(st.integers(0, len(CLEAN)), st.integers(0, 8), st.binary(max_size=4))
def test_a_damaged_table_never_crashes(imported, start, lost, noise):
    content = CLEAN.encode()
    try:
        dataset = imported(content[:start] + noise + content[start + lost :])
    except UserError as error:
        assert "gaze.csv" in str(error) or "--" in str(error)
    else:
        assert 1 <= len(dataset.fixations) <= len(ROWS)
