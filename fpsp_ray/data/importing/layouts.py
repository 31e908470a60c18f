"""What each tracker calls its columns. Beside the roles that a user can name, a column may be:

- `kind`: like `event`, under a name so vague that it counts only if it holds saccades or the like
- `order`: a fixation's place in its viewing; unlike `index`, it never joins rows
- `left`, `top`, `width`, `height`: the image on the screen. `anchor` is 0.5 where the first two give its centre
- `media width`, `media height`: what Tobii's pixels of the image count up to
- any other that `keep` names
"""

from dataclasses import dataclass, field
from typing import Literal

from fpsp_ray.data.options import Origin, TimeUnit, Units


@dataclass(frozen=True, eq=False)
class Layout:
    """Headers and values are alternatives between bars, best first, in any case and spacing. A unit may follow."""

    name: str
    columns: dict[str, str]  # by role; those after a semicolon count only if none before it is there
    sign: str | None = None  # a header that tells it from others with the same x and y
    keep: dict[str, str] = field(default_factory=dict)  # a row is gaze if its roles have these values
    preamble: dict[str, str] = field(default_factory=dict)  # roles that a line above the header gives
    # Where positions lie. "either" is on the screen if the user gives one, and a snapshot was never on a screen.
    on: Literal["screen", "image", "either", "snapshot"] = "screen"
    units: Units = Units.PIXELS
    origin: Origin = Origin.TOP_LEFT
    duration_unit: TimeUnit | None = TimeUnit.MS
    samples: bool = False
    affix: str | None = None  # a regular expression for what the tracker adds to a file's name
    advice: str = ""  # on what to give as --screen


TRUE = "1 | 1.0 | 1.00 | true"
PRO_LAB = Layout(
    "Tobii Pro Lab",
    {
        "subject": "Participant name",
        "image": "Presented Media name | Presented Stimulus name",
        "x": "Fixation point X",
        "y": "Fixation point Y",
        "duration": "Gaze event duration | Eye movement event duration",
        "sensor": "Sensor",
        "event": "Eye movement type",
        "trial": "Recording name",
        "index": "Eye movement type index",
        "left": "Presented Media position X",
        "top": "Presented Media position Y",
        "width": "Presented Media width",
        "height": "Presented Media height",
        "media width": "Original Media width",
        "media height": "Original Media height",
    },
    keep={"sensor": "Eye Tracker", "event": "Fixation"},
)


def snapshot(name: str) -> Layout:
    """Pro Lab gives each snapshot that glasses were mapped onto its own columns."""
    shared = {role: PRO_LAB.columns[role] for role in ("subject", "duration", "sensor", "trial")}
    own = {"x": "fixation X", "y": "fixation Y", "event": "eye movement type", "index": "eye movement type index"}
    columns = shared | {role: f"Mapped {header} [{name}]" for role, header in own.items()}
    return Layout("Tobii Pro Lab, mapped onto snapshots", columns, keep=PRO_LAB.keep, on="snapshot")


_INSIDE = {"inside": TRUE}
_PUPIL_CLOUD = {
    "x": "fixation x",
    "y": "fixation y",
    "duration": "duration",
    "time": "start timestamp",
    "trial": "section id | recording id",
    "index": "fixation id",
    "inside": "fixation detected on surface | fixation detected in reference image",
}
_TOBII_STUDIO = {
    "index": "FixationIndex",
    "width": "MediaWidth",
    "height": "MediaHeight",
    "media width": "MediaWidth",
    "media height": "MediaHeight",
}
VENDORS = (
    Layout(
        "EyeLink Data Viewer",
        {
            "subject": "RECORDING_SESSION_LABEL | DATA_FILE",
            "image": "image | image name | image file | stimulus",
            "x": "CURRENT_FIX_X",
            "y": "CURRENT_FIX_Y",
            "duration": "CURRENT_FIX_DURATION",
            "trial": "TRIAL_INDEX | TRIAL_LABEL",
            "eye": "EYE_USED",
            "order": "CURRENT_FIX_INDEX | CURRENT_FIX_START",
        },
    ),
    Layout(
        "EyeLink ASC",  # as eyelink.py names its columns
        {
            "image": "IMGLOAD | image | image name | image file | stimulus | picture",
            **{role: f"EFIX {role}" for role in ("x", "y", "duration", "eye", "trial")},
            **{role: f"IMGLOAD {role}" for role in ("left", "top", "width", "height", "anchor")},
        },
        affix=r"_events$",
    ),
    Layout(
        "Tobii Pro Lab metrics",
        {
            "subject": "Participant",
            "image": "Media | Stimulus",
            "x": "FixationPointX",
            "y": "FixationPointY",
            "duration": "Duration",
            "event": "Event_type",
            "trial": "Recording",
            "index": "EventIndex",
        },
        sign="EventIndex | Event_type",
        keep={"event": "Fixation"},
        on="image",
        units=Units.FRACTION,
    ),
    Layout(
        "Tobii Studio",
        {
            "subject": "ParticipantName",
            "image": "MediaName",
            "x": "FixationPointX",
            "y": "FixationPointY",
            "duration": "GazeEventDuration",
            "event": "GazeEventType",
            "trial": "RecordingName",
            "left": "MediaPosX",
            "top": "MediaPosY",
            **_TOBII_STUDIO,
        },
        sign="GazeEventType | FixationIndex | MediaName",
        keep={"event": "Fixation"},
    ),
    Layout(
        "Tobii Studio 2",
        {
            "image": "StimuliName",
            "x": "MappedFixationPointX",
            "y": "MappedFixationPointY",
            "duration": "FixationDuration",
            **_TOBII_STUDIO,
        },
        preamble={"subject": "Participant | Subject"},
        on="image",
        affix=r"-(Fixation|All)-Data$",
    ),
    PRO_LAB,
    Layout(
        "iMotions",
        {
            "subject": "Respondent Name | Respondent | Name",
            "image": "SourceStimuliName | StimulusName | Stimulus Label",
            "x": "Fixation X",
            "y": "Fixation Y",
            "duration": "Fixation Duration",
            "slide": "SlideType",
            "index": "Fixation Index | FixationSeq",
        },
        sign="FixationSeq | SourceStimuliName | SlideType | Stimulus Label",
        keep={"slide": "TestImage"},
        preamble={"subject": "Respondent Name"},
    ),
    Layout(
        "Gazepoint",
        {"image": "MEDIA_NAME", "x": "FPOGX", "y": "FPOGY", "duration": "FPOGD", "valid": "FPOGV", "index": "FPOGID"},
        keep={"valid": TRUE},
        units=Units.FRACTION,
        duration_unit=TimeUnit.S,
        affix=r"_(fixations|all_gaze)$",
    ),
    Layout(
        "SMI BeGaze",
        {
            "subject": "Participant | Subject | Name",
            "image": "Stimulus",
            "x": "Fixation Position X | Visual Intake Position X | Position X",
            "y": "Fixation Position Y | Visual Intake Position Y | Position Y",
            "duration": "Event Duration | Fixation Duration",
            "event": "Category",
            "trial": "Trial",
            "eye": "Eye L/R",
            "index": "Index | Number",
        },
        sign="Fixation Position X | Visual Intake Position X | Eye L/R | Dispersion X",
        keep={"event": "Fixation | Visual Intake"},
    ),
    Layout("Pupil Cloud's marker mapper", _PUPIL_CLOUD, sign="fixation detected on surface", keep=_INSIDE, on="either"),
    Layout(
        "Pupil Cloud's image mapper",
        _PUPIL_CLOUD,
        sign="fixation detected in reference image",
        keep=_INSIDE,
        on="snapshot",
    ),
    Layout(
        "Pupil Core's fixations on a surface",
        {
            "x": "norm_pos_x",
            "y": "norm_pos_y",
            "duration": "duration",
            "index": "fixation_id | id",
            "inside": "on_surf",
        },
        sign="on_surf",
        keep=_INSIDE,
        on="either",
        units=Units.FRACTION,
        origin=Origin.BOTTOM_LEFT,
        duration_unit=None,
        affix=r"^fixations_on_surface_",
    ),
    Layout(
        "Pupil Core's gaze on a surface",
        {"x": "x_norm", "y": "y_norm", "time": "gaze_timestamp", "inside": "on_surf"},
        sign="on_surf",
        keep=_INSIDE,
        on="either",
        origin=Origin.BOTTOM_LEFT,
        samples=True,
        affix=r"^gaze_positions_on_surface_",
    ),
    Layout(
        "Gorilla",
        {
            "subject": "participant_id",
            "image": "stimulus | image",
            "x": "x_pred_normalised",
            "y": "y_pred_normalised",
            "time": "time_elapsed",
            "trial": "spreadsheet_row",
            "event": "type",
        },
        keep={"event": "prediction"},
        origin=Origin.BOTTOM_LEFT,
        samples=True,
        advice=" Here that is Gorilla's stage, which is 4:3 unless you changed it, so 1024x768 will do. The rows are "
        "samples, in which fixations will be detected, and the marker rows at (0, 0) are not gaze.",
    ),
)

_AXIS = "{0} | fix {0} | fixation {0} | gaze {0} | {0} pos | pos {0} | {0} position | position {0} | {0} coord"
_PEOPLE = "subject subj sub sbj participant pp viewer observer user respondent person"
_NUMBERS = "", "id", "nr", "no", "num", "number", "name", "code", "label", "idx", "index"
PLAIN = Layout(
    "plain table",
    {
        "subject": "subject | subject id | subject name | subj | sub | participant | participant id | participant name"
        " | viewer | viewer id | observer | observer id | user | user id; "
        + " | ".join(f"{person} {number}" for person in _PEOPLE.split() for number in _NUMBERS)
        + " | pid",
        "image": "image | image name | image file | image id | img | stimulus | stimulus name | stim | picture"
        " | file name | file; img name | img file | stim name | stim file | stimulus file | image path | media name",
        "x": _AXIS.format("x") + "; x gaze | x fix | gaze point x",
        "y": _AXIS.format("y") + "; y gaze | y fix | gaze point y",
        "duration": "duration | dur | fix duration | fixation duration | fix dur",
        "time": "fixation start | fix start | fixation onset | fix onset | start time | start | onset | t start"
        " | timestamp | time | t | time elapsed | elapsed time | trial time | sample time | recording timestamp",
        "trial": "viewing | " + " | ".join(f"trial {number}" for number in _NUMBERS) + " | repetition",
        "eye": "eye | eye used | eye tracked | tracked eye | which eye | eye side | eye id | eye l/r",
        "event": "event type | eye movement type | gaze event type",
        "kind": "event | event name | type | kind | label | class | classification | category",
        "fixating": "is fixation | is fix",
        "index": "fixation index | fixation id | fixation seq | fixation idx | fix index | fix id | fix idx",
        "order": "order | fixation number | fixation nr | fixation num | fix number | fix nr | fix num | fix order",
    },
    keep={"event": "fixation | fix", "fixating": TRUE},
    on="either",
    duration_unit=None,
)
SCANPATHS = Layout(  # as scanpaths.py flattens them
    "scanpath JSON",
    {**PLAIN.columns, "image": f"name; {PLAIN.columns['image']}", "duration": "T | duration", "trial": "JSON record"}
    | dict.fromkeys(("time", "kind"), ""),
    sign="JSON record",
    on="either",
    duration_unit=None,
)

FIXATION_WORDS = "fixation | fixations | fix | efix | f | visual intake"
OTHER_EVENT_WORDS = "saccade | saccades | sac | sacc | esacc | blink | blinks | eblink | pso | pursuit | non-fixation"

# What is not read, and what to give in its place.
_SAMPLES = "Or name its gaze with --column x=NAME --column y=NAME, and fixations will be detected"
_SCENE = "Its positions are in the scene camera's view. Map them onto the image with {}, and give that export"
UNREAD_HEADERS = {
    "RIGHT_GAZE_X | LEFT_GAZE_X": ("an EyeLink sample report", f"Export a fixation report. {_SAMPLES}"),
    "CURRENT_SAC_START_X": ("an EyeLink saccade report", "Export a fixation report"),
    "IA_LABEL | IA_DWELL_TIME": ("an EyeLink interest area report", "Export a fixation report"),
    "L POR X | R POR X | Point of Regard Right X": ("SMI's raw data", f"Export Event Statistics. {_SAMPLES}"),
    "ET_GazeLeftx": ("an iMotions export without fixations", f"Run a gaze analysis, and export again. {_SAMPLES}"),
    "Number_of_fixations | Total_duration_of_fixations": ("Tobii's metrics by area", "Export the metrics by event"),
    "section id": ("a Pupil Cloud file with no mapped fixations", _SCENE.format("an enrichment")),
    "norm_pos_x": ("Pupil Core's export without a surface", _SCENE.format("the surface tracker")),
}
UNREAD_STARTS = {
    b"[BeGaze]": ("BeGaze's event export", "Export Event Statistics instead"),
    b"SR_RESEARCH": ("an EyeLink EDF file", "Convert it with edf2asc, or export a fixation report"),
    b"\x1f\x8b": (
        "compressed",
        "Unpack it. BIDS physio samples then need a header row, from Columns in their JSON, and a column of images",
    ),
    b"\x89HDF": ("an HDF5 file, as PsychoPy's ioHub writes", "Export its fixations or samples as a table"),
}
UNREAD_SUFFIXES = {
    ".edf": UNREAD_STARTS[b"SR_RESEARCH"],
    ".idf": ("an SMI recording", "Export Event Statistics from BeGaze"),
    ".pldata": ("a Pupil Core recording", "Export its surfaces from Pupil Player"),
    ".zip": ("compressed", "Unpack it"),
}
