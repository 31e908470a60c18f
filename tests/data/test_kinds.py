"""One made-up recording, written as labs really have it. Every form must give the same fixations in the same order."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fpsp_ray.data.importing.participant import read_participant
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError

# Each trial goes round four of six spots, so that no two fixations in a row lie close.
SPOTS = np.array([[100, 90], [400, 120], [700, 100], [690, 500], [380, 480], [110, 510]])
TRUTH = pd.DataFrame(
    [
        (
            subject,
            image,
            trial + 1,
            order + 1,
            *(SPOTS[(trial + 2 * p + order) % 6] + 7 * p + 3 * trial),
            160 + 32 * order,
        )
        for p, subject in enumerate(("p1", "p2"))
        for trial, image in enumerate(("a.png", "b.png", "c_2.png"))
        for order in range(4)
    ],
    columns=["subject", "image", "trial", "n", "x", "y", "duration"],
).assign(start=lambda table: 5000 * table.trial + 400 * table.n, stem=lambda table: table.image.str[:-4])
PLAIN = TRUTH[["subject", "image", "x", "y", "duration"]]
SCREEN = "--screen 800x600"


def table(source=TRUTH, **columns):
    """Each column is an expression over `source`, or else a constant."""
    return pd.DataFrame(
        {name: source.eval(cell[1:]) if str(cell).startswith("=") else cell for name, cell in columns.items()},
        index=source.index,
    )


def vendor(header, *cells, source=TRUTH):
    return table(source, **dict(zip(header.split("|"), cells, strict=True)))


def thrice(rows):
    return rows.loc[rows.index.repeat(3)]


def interleaved(*tables):
    return pd.concat(tables).sort_index(kind="stable")


def sampled(step=16, noise=2):
    rows = TRUTH.loc[TRUTH.index.repeat(TRUTH.duration // step)]
    jitter = np.random.default_rng(0).uniform(-noise, noise, (2, len(rows)))
    time = rows.start + step * rows.groupby(level=0).cumcount()
    return rows.assign(x=rows.x + jitter[0], y=rows.y + jitter[1], time=time).reset_index(drop=True)


def each(rows, path, *by, drop=()):
    """A file for each group of rows, whose values go into its path."""
    groups = rows.groupby([TRUTH[key] for key in by]) if rows.index.max() < len(TRUTH) else rows.groupby(list(by))
    return {path.format(*key): own.drop(columns=list(drop)) for key, own in groups}


def asc(own, load="MSG\t{time} !V IMGLOAD FILL ..\\images\\{image}", shift=(0, 0), scale=1):
    lines = ["** CONVERTED FROM x.edf", "MSG\t10 DISPLAY_COORDS 0 0 1599 1199", "MSG\t20 !CAL Gains: X: 0.1 Y: 0.2"]
    for (trial, image), rows in own.groupby(["trial", "image"]):
        time = 5000 * trial
        lines += [f"MSG\t{time - 900} TRIALID {trial}", f"START\t{time - 800} \tLEFT\tRIGHT\tEVENTS"]
        lines += [f"EFIX R   {time - 700}\t{time - 300}\t400\t  800.0\t  600.0\t 900"] * ("IMGLOAD" in load)
        lines.append(load.format(time=time, image=image))
        for row in rows.itertuples():
            x, y = np.array([row.x, row.y]) * scale + shift
            lines.append(f"{row.start}\t  {x}\t  {y}\t 900.0\t...")
            times = f"{row.start}\t{row.start + row.duration}\t{row.duration}"
            lines += [f"EFIX L   {times}\t  {x + 9}\t  {y}\t 900", f"EFIX R   {times}\t  {x}\t  {y}\t 900"]
        lines += [f"END\t{time + 3000} \tEVENTS", f"MSG\t{time + 3001} !V TRIAL_VAR shown {image}"]
    return "\n".join(lines) + "\n"


def ascs(**how):
    return {f"{subject}.asc": asc(own, **how) for subject, own in TRUTH.groupby("subject")}


SAMPLES = sampled()
PRO_LAB = thrice(
    vendor(
        "Participant name|Presented Media name|Presented Media width|Presented Media height|"
        "Presented Media position X (DACSpx)|Presented Media position Y (DACSpx)|Eye movement type|"
        "Gaze event duration|Eye movement type index|Fixation point X|Fixation point Y",
        *("=subject", "=image", 400, 300, 50, 70, "Fixation", "=duration", "=n", "=x / 2 + 50", "=y / 2 + 70"),
    )
)
STUDIO = thrice(
    vendor(
        "ParticipantName|MediaName|MediaPosX (ADCSpx)|MediaPosY (ADCSpx)|MediaWidth|MediaHeight|FixationIndex|"
        "GazeEventType|GazeEventDuration|FixationPointX (MCSpx)|FixationPointY (MCSpx)",
        *("=subject", "=image", 50, 70, 400, 300, "=n", "Fixation", "=duration", "=x / 2", "=y / 2"),
    )
)
IMOTIONS = vendor(
    "Name|StimulusName|SlideType|FixationSeq|FixationX|FixationY|FixationDuration",
    *("=subject", "=stem", "TestImage", "=n", "=x", "=y", "=duration"),
)
NEW_IMOTIONS = vendor(
    "Row|SourceStimuliName|Fixation Index|Fixation X|Fixation Y|Fixation Duration",
    *(1, "=stem", "=n", "=x", "=y", "=duration"),
)
GAZEPOINT = vendor(
    "MEDIA_NAME|FPOGX|FPOGY|FPOGD|FPOGID|FPOGV", "=image", "=x / 800", "=y / 600", "=duration / 1000", "=n", 1
)
CLOUD = "section id|recording id|fixation id|start timestamp [ns]|duration [ms]|"
CLOUD_CELLS = "=subject", "=subject", "=n", "=start * 1000000", "=duration", "true"
CORE = vendor("fixation_id|duration|norm_pos_x|norm_pos_y|on_surf", "=n", "=duration", "=x / 800", "=1 - y / 600", True)
CORE_GAZE = vendor(
    "gaze_timestamp|x_norm|y_norm|on_surf", "=time / 1000", "=x / 800", "=1 - y / 600", True, source=SAMPLES
)
BEGAZE = vendor(
    "Subject|Stimulus|Fixation Duration [ms]|Position X|Position Y|Eye L/R|Number",
    *("=subject", "=stem", "=duration", "=x", "=y", "Right", "=n"),
)
GORILLA = vendor(
    "participant_id|stimulus|type|time_elapsed|x_pred_normalised|y_pred_normalised",
    *("=subject", "=image", "prediction", "=time", "=x / 800", "=1 - y / 600"),
    source=SAMPLES,
)
RAW = SAMPLES[["subject", "image", "time", "x", "y"]]
XY = PLAIN[["x", "y", "duration"]]
SCANPATHS = [
    {"name": image, "subject": subject, "bbox": [1, 2, 3, 4], "X": [*own.x], "Y": [*own.y], "T": [*own.duration]}
    for (subject, image), own in TRUTH.groupby(["subject", "image"])
]

SAME = {
    # Rows that are not distinct fixations.
    "repeated on each sample": (thrice(PLAIN), ""),
    "repeated, with times": (thrice(PLAIN).assign(timestamp=16 * np.arange(72)), ""),
    "samples under a fixation's number": (SAMPLES[[*PLAIN, "n"]].rename(columns={"n": "fixation_id"}), ""),
    "both eyes": (interleaved(PLAIN.assign(eye="L", x=PLAIN.x - 9), PLAIN.assign(eye="R")), ""),
    "one eye after the other": (pd.concat([PLAIN.assign(Eye="left"), PLAIN.assign(Eye="right", y=5)[::2]]), ""),
    "saccades": (interleaved(PLAIN.assign(type="fixation"), PLAIN.assign(type="saccade", x=5)), ""),
    "blinks under any header": (interleaved(PLAIN.assign(art="Fix"), PLAIN.assign(art="Blink", x=5)), ""),
    "events by initial": (interleaved(PLAIN.assign(event="F"), PLAIN.assign(event="S", x=5)), ""),
    "a type that is no event": (PLAIN.assign(type="face", category="fixation"), ""),
    "rows twice": (pd.concat([PLAIN, PLAIN[:4], PLAIN[9:10]]), ""),
    "lost gaze": (interleaved(PLAIN, PLAIN[3::4].assign(x=0, y=0), PLAIN[3::4].assign(x=-1, y=-1)), ""),
    "shuffled, with onsets": (TRUTH[[*PLAIN, "start"]].sample(frac=1, random_state=0), ""),
    "a time that is no clock": (PLAIN.assign(time=[300, 200, 250, 100] * 6), ""),
    "the time of day": (PLAIN.assign(timestamp="10:15:00"), ""),
    "the order of the images": (PLAIN.assign(order=TRUTH.trial), ""),
    "backwards, with numbers": (TRUTH[[*PLAIN, "n"]].rename(columns={"n": "fix_index"})[::-1], ""),
    # Samples.
    "samples": (RAW, ""),
    "samples in seconds": (RAW.assign(time=RAW.time / 1000), ""),
    "samples that last one step": (RAW.assign(duration=16), ""),
    "samples at 500 Hz": (sampled(step=2)[[*RAW]], ""),
    "samples with no times": (RAW.drop(columns="time"), "--rate 62.5"),
    "samples of both eyes": (interleaved(RAW.assign(eye="L", x=RAW.x - 9), RAW.assign(eye="R")), ""),
    "samples, some lost": (RAW.assign(**{axis: RAW[axis].mask(RAW.index % 52 == 3, 0) for axis in "xy"}), ""),
    "samples under their fixation's duration": (SAMPLES[[*RAW, "duration"]].assign(label="fixation"), ""),
    "samples between the images": (interleaved(RAW, RAW.assign(image="", time=RAW.time + 1), RAW.assign(image="")), ""),
    "samples in a file for each trial": (
        each(SAMPLES[[*RAW, "stem"]], "{}/{}.csv", "subject", "stem", drop=["subject", "image", "stem"]),
        "",
    ),
    "Gorilla": (interleaved(GORILLA[:1].assign(type="new collection screen"), GORILLA), SCREEN),
    # Who and what.
    "another subject header": (PLAIN.rename(columns={"subject": "SubjectNr"}), ""),
    "a file for each block": (each(PLAIN, "{}_block{}.csv", "subject", "trial", drop=["subject"]), ""),
    "a folder for each session": (each(PLAIN, "sub/ses-{1}/{0}.csv", "subject", "trial", drop=["subject"]), ""),
    "a file for each trial": (each(XY, "{}/{}.csv", "subject", "stem"), ""),
    "a folder for each image": (each(XY, "{1}/{0}.csv", "subject", "image"), ""),
    "both in the name": (each(XY, "fix_{}_{}.csv", "subject", "stem"), "--pattern fix_{subject}_{image}.csv"),
    "both in the name, unaided": (each(XY, "{1}-{0}.csv", "subject", "stem"), ""),
    "a pattern": (each(PLAIN, "{}_{}.csv", "subject", "trial", drop=["subject"]), "--pattern {subject}_*.csv"),
    "Gazepoint in two folders": (
        each(GAZEPOINT, "one/{}_fixations.csv", "subject")
        | each(interleaved(GAZEPOINT.assign(FPOGX=0.5, FPOGD=0.01), GAZEPOINT), "two/{}_all_gaze.csv", "subject"),
        SCREEN,
    ),
    # Formats.
    "Pro Lab, placed by the file": (PRO_LAB, ""),
    "Pro Lab, with a size missing": (PRO_LAB.assign(**{"Presented Media width": [None] + [400] * 71}), SCREEN),
    "Pro Lab's metrics": (
        vendor(
            "Participant|TOI|Media|Event_type|EventIndex|Duration|FixationPointX|FixationPointY",
            *("=subject", "=stem", "=image", "Fixation", "=n", "=duration", "=x / 800", "=y / 600"),
        ),
        "",
    ),
    "Pro Lab's snapshots": (
        pd.concat(
            vendor(
                "Participant name|Gaze event duration|Fixation point X|Fixation point Y|"
                f"Mapped eye movement type [{stem}]|Mapped fixation X [{stem}]|Mapped fixation Y [{stem}]",
                *("=subject", "=duration", 900, 500, "Fixation", "=x", "=y"),
                source=own,
            )
            for stem, own in TRUTH.groupby("stem")
        ),
        "--screen 1920x1080",
    ),
    "Tobii Studio": (STUDIO, ""),
    "Tobii Studio 2": (
        {
            f"Rec{subject[1]}-All-Data.tsv": f"Data properties:\n\nParticipant:\t{subject}\n\n" + own.to_csv(sep="\t")
            for subject, own in vendor(
                "FixationIndex|StimuliName|FixationDuration|MappedFixationPointX|MappedFixationPointY",
                *("=n", "=image", "=duration", "=x", "=y"),
            ).groupby(TRUTH.subject)
        },
        "",
    ),
    "iMotions": (
        interleaved(
            IMOTIONS[::4].assign(SlideType="BlackInterslide", FixationSeq=0),
            thrice(IMOTIONS),
            IMOTIONS[["Name", "StimulusName", "SlideType"]],
        ),
        SCREEN,
    ),
    "iMotions with a preamble": (
        {
            f"{subject[1]}.csv": f"#INFO\n#Respondent Name,{subject},,\n#Description,{','.join(NEW_IMOTIONS)}\n#DATA\n"
            + thrice(own).to_csv(index=False)
            for subject, own in NEW_IMOTIONS.groupby(TRUTH.subject)
        },
        SCREEN,
    ),
    "Pupil Cloud's surfaces": (
        each(
            vendor(
                CLOUD + "fixation detected on surface|fixation x [normalized]|fixation y [normalized]",
                *(*CLOUD_CELLS, "=x / 800", "=y / 600"),
            ),
            "{}_MARKER-MAPPER_csv/fixations.csv",
            "stem",
        )
        | {"a_MARKER-MAPPER_csv/sections.csv": "section id,recording id,wearer name\n1,2,3\n"},
        "--column subject=recording_id",
    ),
    "Pupil Cloud's reference images": (
        each(
            vendor(
                CLOUD + "fixation detected in reference image|fixation x [px]|fixation y [px]", *CLOUD_CELLS, "=x", "=y"
            ),
            "{}/fixations.csv",
            "stem",
        ),
        "--column subject=recording_id",
    ),
    "Pupil Core, with its samples": (
        each(thrice(CORE), "{}/exports/000/surfaces/fixations_on_surface_{}.csv", "subject", "stem")
        | {
            f"{subject}/exports/000/surfaces/gaze_positions_on_surface_{stem}.csv": own
            for (subject, stem), own in CORE_GAZE.groupby([SAMPLES.subject, SAMPLES.stem])
        },
        "",
    ),
    "BeGaze's table": (interleaved(BEGAZE.assign(**{"Eye L/R": "Left", "Position X": 9}), BEGAZE), SCREEN),
    "BeGaze's documents": (BEGAZE.assign(Stimulus=TRUTH.stem + ".rtf"), SCREEN),
    "ASC, filling the screen": (ascs(scale=2), ""),
    "ASC, centred": (ascs(load="MSG\t{time} -3 !V IMGLOAD CENTER {image} 500 400", shift=(100, 100)), ""),
    "ASC, sized": (ascs(load="MSG {time} !V IMGLOAD TOP_LEFT {image} 10 20 400 300", shift=(10, 20), scale=0.5), ""),
    "ASC, with no trial marks": (
        {name: text.replace("TRIALID", "X") for name, text in ascs(load="", scale=2).items()},
        "--screen 1600x1200 --column image=shown",
    ),
    "ASC, by a variable": (ascs(load="", scale=2), "--screen 1600x1200 --column image=shown"),
    "scanpath JSON": ({"gaze.json": json.dumps(SCANPATHS), "info.json": '{"x": 1}'}, ""),
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for name in TRUTH.image.unique():
        Image.new("L", (800, 600)).save(folder / name)
    return folder


@pytest.fixture
def written(tmp_path):
    def write(files):
        for name, content in files.items() if isinstance(files, dict) else [("gaze.csv", files)]:
            content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write


@pytest.fixture
def read(imported, written, images):
    return lambda files, options="": imported(written(files), *options.split(), images=images, sigma="24")


def assert_true(fixations, truth=TRUTH, seconds=0.001):
    paths = sorted(fixations.paths(), key=lambda rows: (fixations.subject[rows[0]], fixations.image[rows[0]]))
    assert [len(rows) for rows in paths] == truth.groupby(["subject", "image"]).size().tolist()
    got = fixations[np.concatenate(paths)]
    np.testing.assert_allclose(np.column_stack([got.x, got.y]), truth[["x", "y"]], atol=2)
    np.testing.assert_allclose(got.duration, truth.duration / 1000, atol=seconds)
    assert got.order.tolist() == truth.groupby(["subject", "image"]).cumcount().tolist()


@pytest.mark.parametrize(("files", "options"), SAME.values(), ids=SAME)
def test_every_form_gives_the_same_scanpaths(read, images, tmp_path, files, options):
    dataset = read(files, options)
    assert (dataset.subjects, dataset.images) == (("p1", "p2"), ("a.png", "b.png", "c_2.png"))
    seconds = 0.017 if "--rate" in options else 0.001  # with no gap between fixations, I-DT spends a sample on each
    assert_true(dataset.fixations, TRUTH, seconds)
    assert not any("Warning" in note for note in dataset.notes if "σ" not in note)

    # A new participant is read from the same files, for a study that has only some of the images.
    given = dict(zip(options.split()[::2], options.split()[1::2], strict=True))
    screen = tuple(map(int, given["--screen"].split("x"))) if "--screen" in given else None
    geometry = Geometry(screen, pattern=given.get("--pattern"), rate=float(given.get("--rate", 0)) or None)
    columns = dict([given["--column"].split("=")]) if "--column" in given else {}
    own, _ = read_participant(tmp_path, dataset.images[1:], dataset.sizes[1:], geometry, columns, "p2")
    assert_true(own, TRUTH[16:], seconds)


NAMELESS = PLAIN.drop(columns="subject")
STOPPED = {
    "both eyes, unmarked": (interleaved(PLAIN.assign(x=PLAIN.x - 9), PLAIN), "", "pairs.*--column eye="),
    "samples with no times": (RAW.drop(columns="time"), "", "look like samples.*--rate"),
    "times with thousands points": (
        RAW.round()
        .astype({"x": int, "y": int})
        .assign(time=RAW.time.map("{:,}".format).str.replace(",", "."))
        .to_csv(sep=";"),
        "--column time=time",
        "--decimal",
    ),
    "saccades, unmarked": (interleaved(PLAIN, PLAIN.assign(x=PLAIN.x - 90, y=300, duration=30)), "", "--column event="),
    "samples that never rest": (RAW, "--dispersion 1", "hold no fixation. Raise --dispersion"),
    "Gorilla": (GORILLA, "", r"stage.*samples.*\(0, 0\)"),
    "blocks with no viewer": (each(NAMELESS, "block{}.csv", "trial"), "", "--column subject="),
    "viewers in an unknown column": (each(PLAIN.rename(columns={"subject": "wer"}), "{}.csv", "trial"), "", "'wer'"),
    "groups or days": (each(NAMELESS, "{1}/{0}.csv", "subject", "trial"), "", "several be one viewer's.*--pattern"),
    "a second word": (each(NAMELESS, "{}_{}.csv", "subject", "trial"), "", "several be one viewer's.*--pattern"),
    "blocks as subjects": (PLAIN.assign(subject=TRUTH.subject + "_run" + TRUTH.trial.astype(str)), "", "two blocks"),
    "two parts name images": ({"a/b.csv": XY, "b/a.csv": XY}, "", "More than one part.*--pattern"),
    "a column names images too": ({"a.csv": PLAIN.rename(columns={"image": "bild"})}, "", "--column image="),
    "a file of no image": ({"p1/a.csv": XY, "p1/d.csv": XY}, "", "'d' in .*--skip-unknown-images"),
    "a pattern with two readings": ({"p_1_x.csv": NAMELESS}, "--pattern {subject}_*", "as 'p', or as 'p_1'"),
    "a pattern that does not fit": ({"p1.csv": NAMELESS}, "--pattern {subject}_x.csv", "does not fit"),
    "a pattern with no names": ({"p1.csv": NAMELESS}, "--pattern {who}.csv", "neither"),
    "another screen": (ascs(scale=2), SCREEN, "--screen 1600x1200"),
    "a wrong placement": (ascs(load="MSG {time} !V IMGLOAD TOP_LEFT {image} 900 0"), "", "--screen and --placement"),
    "ASC with no events": ({"p1.asc": "** CONVERTED FROM x.edf\n100\t5\t5\t900\n"}, "", "edf2asc, keeping the events"),
    "ASC cut short": ({"p1.asc": "** CONVERTED FROM x.edf\nEFIX R 100"}, "", "line 2 is cut short"),
    "uneven JSON": ({"a.json": '[{"name": "a", "X": [1, 2], "Y": [1]}]'}, "", "record 1: X and Y differ"),
    "BIDS": ({"sub-1_physio.tsv.gz": gzip.compress(b"0\t300\t250\n")}, "", "compressed.*BIDS"),
    "EDF": ({"p1.edf": b"SR_RESEARCH_1000FILE\0\xff"}, "", "EDF file.*edf2asc"),
    "BeGaze's events": ("[BeGaze]\nEvent Type,Location X,Location Y\n", "--column x=Location_X", "Event Statistics"),
    "a sample report": ("TIMESTAMP,RIGHT_GAZE_X,RIGHT_GAZE_Y\n1,2,3\n", "", "sample report.*fixation report"),
    "a scene camera": ("section id,fixation x [px],fixation y [px]\n1,2,3\n", "", "scene camera.*enrichment"),
    "Tobii Studio 2 with no image": (
        "Study: a small made up one\n\nFixationIndex\tMappedFixationPointX\tMappedFixationPointY\n1\t2\t3\n",
        "",
        "names the image.* one of 'FixationIndex', 'MappedFixationPointX'",
    ),
    "a preamble": (
        "Study: one of many made up small tests\n\nIndex\tLeft\tTop\n1\t2\t3\n",
        "",
        "has 'Index', 'Left', 'Top'",
    ),
}


@pytest.mark.parametrize(("files", "options", "message"), STOPPED.values(), ids=STOPPED)
def test_what_cannot_be_read_in_one_way_stops(read, files, options, message):
    with pytest.raises(UserError, match=message):
        read(files, options)


def test_a_pattern_settles_who_is_who(read):
    files = each(NAMELESS, "{1}/{0}.csv", "subject", "trial")
    assert read(files, "--pattern {subject}.csv").subjects == ("p1", "p2")
    assert read(files, "--pattern {subject}/{subject}.csv").subjects[:3] == ("1/p1", "1/p2", "2/p1")


@pytest.mark.parametrize("export", [PRO_LAB, STUDIO], ids=["Pro Lab", "Studio"])
def test_sigma_follows_the_size_that_the_file_states(read, export):
    assert read(export, "--screen 1920x1080").sigmas.tolist() == [48] * 3
    assert any("For σ on the screen, give --screen" in note for note in read(export).notes)


def test_copies_of_an_image_in_the_folders_of_two_tasks(imported, written, tmp_path):
    for task in ("bottle", "chair"):
        (tmp_path / task).mkdir()
        Image.new("L", (800, 600)).save(tmp_path / task / "a.png")
    dataset = imported(written({"gaze.json": json.dumps(SCANPATHS[::3])}), images=tmp_path)
    assert (dataset.images, len(dataset.fixations)) == (("a.png",), 8)


def test_detection_is_said_and_follows_the_noise(read):
    said = "Detected 24 fixations in 312 samples at 62 Hz, by I-DT: gaze that stays within 32 px"
    assert any(note.startswith(said) for note in read(RAW).notes)
    assert len(read(RAW, "--min-duration 210").fixations) == 12
    webcam = read(sampled(step=32, noise=30)[[*RAW]]).fixations
    np.testing.assert_allclose(np.column_stack([webcam.x, webcam.y]), TRUTH[["x", "y"]], atol=25)


AGAIN = TRUTH[:4].assign(x=TRUTH.x + 20, trial=4)


@pytest.mark.parametrize(
    "files",
    [
        pd.concat([TRUTH, AGAIN])[[*PLAIN]],
        pd.concat([TRUTH[:4], AGAIN, TRUTH[4:]])[[*PLAIN, "trial"]],
        pd.concat([TRUTH[:4], AGAIN, TRUTH[4:]])[[*PLAIN, "start"]],
        {"1.csv": PLAIN, "2.csv": AGAIN[[*PLAIN]]},
    ],
    ids=["later", "by its trial", "by its clock", "in another file"],
)
def test_a_second_viewing_is_kept_apart_and_said(read, files):
    dataset = read(files)
    first, second, *others = (dataset.fixations[rows] for rows in dataset.fixations.paths())
    assert (first.viewing.tolist(), second.viewing.tolist(), len(others)) == ([0] * 4, [1] * 4, 5)
    assert (second.x - first.x).tolist() == [20] * 4
    assert any("'p1' saw 'a.png'. Maps pool" in note for note in dataset.notes)


def test_order_counts_what_was_dropped_and_is_not_made_up(read):
    assert read(PLAIN.assign(x=PLAIN.x.mask(PLAIN.index == 1, 900))).fixations.order[:4].tolist() == [0, 2, 3, 0]
    shuffled = read(TRUTH.sort_values("n")[[*PLAIN]])
    assert not shuffled.fixations.ordered and len(shuffled.fixations) == 24
    assert any("order of the fixations is not known" in note for note in shuffled.notes)


def test_a_central_cross_is_said_and_can_be_dropped(read):
    crossed = interleaved(PLAIN[::4].assign(x=402, y=297), PLAIN)
    assert any("start at the centre" in note and "--drop-first" in note for note in read(crossed).notes)
    assert_true(read(crossed, "--drop-first").fixations)
