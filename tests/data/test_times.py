import datetime
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hyperrec as hr

# Five users each meet the same eight items, at times that are neither a user's nor an item's.
WHEN = pd.Series(pd.date_range("2024-01-13 09:05", periods=40, freq="53h 7min", unit="us"))
LOG = pd.DataFrame({"user": np.arange(40) % 5, "item": np.arange(40) // 5, "row": range(40)})
DAYS = WHEN.dt.normalize()
SECONDS = WHEN.astype("int64") // 10**6
SERIALS = (WHEN - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)


def written(form, when=WHEN):
    return when.dt.strftime(form)


def read(options=None, **columns):
    """The times in the order of the rows, or None if the data has none."""
    events = hr.Dataset(LOG.assign(**columns), **(options or {})).interactions.sort_values("row")
    return events["timestamp"].tolist() if "timestamp" in events else None


def parsed(values, **options):
    frame = pd.DataFrame({"user": "u", "item": range(len(values)), "timestamp": values})
    events = hr.Dataset(frame, **options).interactions
    return events.sort_values("item", key=lambda ids: ids.astype(int))["timestamp"].tolist()


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("purchase_date", written("%F"), DAYS),
        ("t_dat", written("%F"), DAYS),
        ("eventdate", written("%d.%m.%Y"), DAYS),
        ("x", written("%m/%d/%Y %I:%M %p"), WHEN),
        ("x", written("%d-%b-%y"), DAYS),
        ("x", written("%a %b %d %T +0000 %Y"), WHEN),
        ("x", written("%Y%m%d").astype(int), DAYS),
        ("x", written("%d.%m.%y"), DAYS),
        ("x", written("%y-%m-%d"), DAYS),
        ("bought", SECONDS, WHEN),
        ("x", WHEN, WHEN),
        ("x", WHEN.dt.date, DAYS),
        ("x", WHEN.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), WHEN),
        ("x", WHEN.astype(pd.ArrowDtype(pa.timestamp("ms"))), WHEN),
        ("x", DAYS.astype(pd.ArrowDtype(pa.date32())), DAYS),
        ("x", written("%F").astype("category"), DAYS),
        ("Kaufdatum", written("%d.%m.%y"), DAYS),
        ("transaction_timestamp", SECONDS, WHEN),
        ("purchasedAt", (SECONDS * 1000).astype(str), WHEN),
        ("click_ts", SECONDS.astype(float), WHEN),
        ("sold", written("%Y%m%d%H%M"), WHEN),
        ("date", SERIALS.astype(int), DAYS),
        ("Order Day", SERIALS.astype(int).astype(str), DAYS),
        ("timestamp", SERIALS, WHEN),
    ],
)
def test_a_column_of_dates_is_the_time_whatever_its_name(name, values, expected):
    assert read(**{name: values}) == expected.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"tracking": SECONDS},
        {"order_no": 20240101 + np.arange(40) % 28},
        {"watch_time": np.arange(40) * 1000},
        {"app_version": [f"5.{n % 9 + 1}.{10 + n}" for n in range(40)]},
        {"duration": written("%H:%M")},
        {"birth_date": written("%F")[LOG["user"]].array},
        {"anniversary": written("%F")[LOG["user"]].array},
        {"signup": WHEN[LOG["user"]].array, "released": written("%F")[LOG["item"]].array},
        {"last_order_date": written("%F")[LOG["user"]].array},
        {"return_date": written("%F")[::5]},
        {"bytes_downloaded": SECONDS},
        {"dob": written("%F"), "user": range(40)},
    ],
)
def test_what_is_no_time_of_an_event_is_left_alone(columns):
    assert read(**columns) is None


@pytest.mark.parametrize(
    "columns",
    [
        {"bought": WHEN, "birth_date": DAYS[LOG["user"]].array, "x": DAYS[LOG["item"]].array},
        {"bought": WHEN, "created_at": DAYS[LOG["user"]].array},
        {"order_date": WHEN, "ship_date": WHEN + pd.Timedelta(days=2)},
        {"timestamp": WHEN, "purchase_date": DAYS},
        {"purchase_date": WHEN, "user": range(40)},
    ],
)
def test_the_time_is_told_from_other_dates(columns):
    assert read(**columns) == WHEN.tolist()


def test_a_date_on_each_orders_first_line_is_the_time():
    orders = LOG.assign(user=LOG["item"] % 3, order_id=LOG["item"], paid=WHEN[::5])
    data = hr.Dataset(orders.assign(item=LOG["row"]))
    assert data.interactions.sort_values("row")["timestamp"].tolist() == list(WHEN[::5].repeat(5))
    assert "read the time from the column 'paid'" in data.notes[0]


def test_users_who_each_ordered_once_keep_the_date():
    dates = DAYS[LOG["user"]].tolist()
    assert read(purchase_date=dates) == read(t_dat=dates) == dates


def test_dates_that_cannot_all_be_read_are_refused_and_not_passed_over():
    with pytest.raises(hr.HyperrecError, match="'unknown'"):
        read(x=[*written("%F")[:30], *["unknown"] * 10])
    with pytest.raises(hr.HyperrecError, match="--date-format"):
        read(x=written("%F %T Asia/Tokyo"))
    found = read({"date_format": "%Y-%m-%d %H:%M:%S %Z"}, x=written("%F %T Asia/Tokyo"))
    assert found == (WHEN - pd.Timedelta(hours=9)).tolist()


@pytest.mark.parametrize(
    ("first", "second"), [("paid", "shipped"), ("date", "purchase_date"), ("date", "created_at")]
)
def test_with_several_columns_of_dates_the_user_is_asked(first, second):
    columns = {first: DAYS, second: WHEN}
    with pytest.raises(hr.HyperrecError, match=f"{first}.*{second}.*--time"):
        read(**columns)
    assert read({"timestamp": second}, **columns) == WHEN.tolist()
    assert read({"timestamp": ""}, **columns) is None


def test_a_duration_called_time_does_not_hide_the_dates():
    with pytest.raises(hr.HyperrecError, match=r"time.*t_dat.*--time"):
        read(time=np.arange(40) % 7, t_dat=DAYS)


def test_a_refusal_names_the_files_own_column():
    with pytest.raises(hr.HyperrecError, match=r"'t_dat'.*'2024-02-31'"):
        read(t_dat=[*written("%F")[:39], "2024-02-31"])
    with pytest.raises(hr.HyperrecError, match=r"'t_dat'.*15 of 40 rows have no time"):
        read(t_dat=written("%F")[:25])


@pytest.mark.parametrize(
    "columns",
    [
        {"date": written("%F"), "time": written("%-I:%M %p")},
        {"order_date": written("%d/%m/%Y"), "order_time": written("%-I:%M:%S%P")},
        {"PurchaseDate": DAYS, "Time": WHEN.dt.time},
        {"sale_dt": written("%F 00:00:00"), "sale_tm": WHEN - DAYS},
        {"Datum": written("%d.%m.%Y"), "Uhrzeit": written("%H:%M")},
        {"date": written("%Y%m%d").astype(int), "event_time": written("%T")},
        {"date": SERIALS.astype(int), "time": written("%T")},
        {"date": written("%F %T"), "time": written("%H:%M")},
    ],
)
def test_a_date_is_joined_with_its_time_of_day(columns):
    assert read(**columns) == WHEN.tolist()


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%d/%m/%Y %H:%M"])
def test_a_chosen_date_and_format_keep_the_time_of_day(date_format):
    columns = {"paid_date": written("%d/%m/%Y"), "paid_time": written("%H:%M"), "sent": DAYS}
    assert read({"timestamp": "paid_date", "date_format": date_format}, **columns) == WHEN.tolist()


def test_a_duration_is_no_time_of_day():
    assert read(date=DAYS, watch_time=written("%H:%M")) == DAYS.tolist()


@pytest.mark.parametrize(
    "form",
    [
        *("%y/%m/%d %H:%M", "%y-%m-%d %H:%M", "%y.%m.%d %T", "%d/%m/%y %H:%M", "%-m/%-d/%y %H:%M"),
        *("%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S000", "%y%m%d%H%M", "%y%m%d%H%M%S"),
        *("%d%m%Y%H%M", "%m%d%Y%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d_%H%M", "%Y/%m/%d %-I:%M %p"),
        *(
            "%a, %d %b %Y %T GMT",
            "%B %-d, %Y at %-I:%M %p",
            "%d/%b/%Y:%T +0000",
            "%Y年%-m月%-d日 %T",
        ),
    ],
)
def test_forms_of_a_time(form):
    assert parsed(written(form)) == WHEN.tolist()


@pytest.mark.parametrize(
    ("form", "unit"),
    [("%Y%m%d%H", "h"), ("%d%m%Y", "D"), ("%y%m%d", "D"), ("%d%m%y", "D"), ("%Y%m%d%H%M", "min")],
)
def test_compact_dates_stored_as_numbers(form, unit):
    assert parsed(written(form).astype(int)) == WHEN.dt.floor(unit).tolist()


@pytest.mark.parametrize("kind", [int, str])
def test_a_compact_stamp_keeps_its_milliseconds(kind):
    expected = WHEN + pd.Timedelta(milliseconds=59_999)
    assert parsed(written("%Y%m%d%H%M59999").map(kind)) == expected.tolist()


@pytest.mark.parametrize("origin", [datetime.datetime(1, 1, 1), datetime.datetime(1601, 1, 1)])
def test_ticks_of_dot_net_and_windows(origin):
    seconds = [(when.to_pydatetime() - origin) // datetime.timedelta(seconds=1) for when in WHEN]
    times = pd.Series(parsed([count * 10**7 for count in seconds]))
    assert times.dt.round("ms").tolist() == WHEN.tolist()


@pytest.mark.parametrize("values", [["2.02401E+11", "2.02402E+11"], ["1,70E+12", "1,71E+12"]])
def test_times_that_a_spreadsheet_has_rounded_are_refused(values):
    with pytest.raises(hr.HyperrecError, match="rounded"):
        parsed(values)


def test_a_zone_after_a_clock_is_obeyed():
    assert parsed(["13/01/2024 00:30 +05:30"]) == [pd.Timestamp("2024-01-12 19:00")]


def test_two_digit_years_are_in_order_or_refused():
    expected = pd.to_datetime(["2024-01-25", "2024-02-13", "2024-03-01"]).tolist()
    assert parsed(["24/01/25", "24/02/13", "24/03/01"]) == expected
    assert parsed(["25/01/24", "13/02/24", "01/03/24"]) == expected
    with pytest.raises(hr.HyperrecError, match=r"--date-format '%d/%m/%y' or '%y/%m/%d'"):
        parsed(["23/12/31", "24/01/15"])
    assert parsed(["23/12/31"], date_format="%y/%m/%d") == [pd.Timestamp("2023-12-31")]


@pytest.mark.parametrize("rows", [[7], range(20), range(39)])
@pytest.mark.parametrize("unit", [10**3, 10**6])
def test_epochs_in_mixed_units(rows, unit):
    assert parsed(SECONDS.where(SECONDS.index.isin(rows), SECONDS * unit)) == WHEN.tolist()


@pytest.mark.parametrize(
    "values",
    [
        [*SECONDS[:39] * 1000, 170_000_000],
        [*written("%Y%m%d%H%M")[:39], "202402311030"],
        [*written("%d/%m/%Y")[:39], "01/13/2024"],
        [*written("%F %H:%M")[:39], "2024-01-13 25:00"],
    ],
)
def test_one_value_that_fits_no_reading_is_refused(values):
    with pytest.raises(hr.HyperrecError, match=str(values[-1])):
        parsed(values)


@pytest.mark.parametrize(
    ("values", "placeholder"),
    [
        *((SECONDS, x) for x in (0, -1, 1, 2**31 - 1, 9_999_999_999, 253_402_214_400)),
        *((SECONDS * 1000, x) for x in (0, -62_135_596_800_000, 253_402_214_400_000)),
        *((written("%Y%m%d%H%M").astype(int), x) for x in (0, 190001010000, 999912312359)),
        *((written("%F %T"), x) for x in ("1970-01-01 01:00:00", "0000-00-00 00:00:00", "0")),
        *((written("%F %T"), x) for x in ("9999-12-31", "0001-01-01T00:00:00", "NaT", r"\N")),
        (written("%F %T"), "infinity"),
        *((written("%d/%m/%Y %T"), x) for x in ("00/00/0000", "01/01/1900", "30/12/1899 00:00")),
        *((WHEN, datetime.datetime(*x)) for x in ((1970, 1, 1), (9999, 12, 31), (1753, 1, 1))),
        (SERIALS, 0),
    ],
)
def test_a_placeholder_among_real_times_is_left_out(values, placeholder):
    assert parsed([placeholder, *values[1:]]) == WHEN[1:].tolist()


def test_the_first_of_january_1970_is_a_day_among_its_neighbours():
    days = pd.date_range("1969-12-01", periods=60).tolist()
    assert parsed(days) == days


def test_a_parquet_int96_of_the_year_9999_is_left_out(tmp_path):
    times = pa.array([datetime.datetime(9999, 12, 31), *WHEN[1:]], pa.timestamp("us"))
    table = pa.Table.from_pandas(LOG).append_column("valid_to", times)
    pq.write_table(table, file := io.BytesIO(), use_deprecated_int96_timestamps=True)
    (tmp_path / "a.parquet").write_bytes(file.getvalue())
    assert sorted(hr.load(tmp_path / "a.parquet").interactions["timestamp"]) == WHEN[1:].tolist()


@pytest.mark.parametrize(
    "counter", [range(40), range(0, 400_000, 10_000), range(100_000, 100_400), [0.5, 7, 3]]
)
def test_a_counter_stays_an_order(counter):
    assert parsed(list(counter)) == list(counter)


def test_a_long_count_of_milliseconds_keeps_its_order():
    times = parsed(np.linspace(2e8, 1e12, 400).astype(int))
    assert len(times) == 400
    assert times == sorted(times)


def test_numbers_that_could_be_days_or_a_counter_are_refused_until_settled():
    with pytest.raises(hr.HyperrecError, match="--date-format serial or --date-format counter"):
        parsed([45300, 45301])
    assert parsed([45300], date_format="serial") == [pd.Timestamp("2024-01-09")]
    assert parsed([45300, 45301], date_format="counter") == [45300, 45301]


def test_the_files_of_a_split_find_their_time_too(tmp_path):
    log = LOG.assign(sale_date=written("%F"), sale_time=written("%I:%M %p"))
    log[:30].to_csv(tmp_path / "train.csv", index=False)
    log[30:].to_csv(tmp_path / "test.csv", index=False)
    assert sorted(hr.load(tmp_path).interactions["timestamp"]) == WHEN.tolist()


YEAR_AND_MONTH = {"year": WHEN.dt.year, "month": WHEN.dt.month}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (YEAR_AND_MONTH | {"day": WHEN.dt.day}, DAYS),
        (YEAR_AND_MONTH | {"day": written("%A")}, pd.to_datetime(written("%Y-%m-01"))),
        (
            {
                f"Order {unit}": written(form)
                for unit, form in zip(
                    ("Day", "Month", "Year", "Hour", "Minute"),
                    ("%d", "%B", "%Y", "%H", "%M"),
                    strict=True,
                )
            }
            | {"ship_year": 2025, "ship_month": WHEN.dt.month},
            WHEN,
        ),
    ],
)
def test_a_date_in_several_columns_is_the_time(columns, expected):
    assert read(**columns) == expected.tolist()
    assert read({"timestamp": ""}, **columns) is None


def test_parts_that_describe_a_node_are_no_time_and_an_impossible_day_is_refused():
    assert read(year=2000 + LOG["item"], month=1 + LOG["item"]) is None
    assert read(birth_year=1990, birth_month=1 + LOG["user"]) is None
    with pytest.raises(hr.HyperrecError, match="2024, 2, 31 in year, month, day is no date"):
        read(**YEAR_AND_MONTH, day=31)


def test_a_barcode_that_looks_like_a_date_is_no_time():
    assert read(barcode=20010101 + LOG["row"] % 21) is None
