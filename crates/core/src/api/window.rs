//! `spec.rollout.windows`, and when they are open.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Problem;

/// A recurring span of time in which a node's update may begin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Window {
    /// The days on which it opens: Mon, Tue, Wed, Thu, Fri, Sat or Sun. Unset: every day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub days: Vec<Weekday>,
    /// When it opens, such as "22:00".
    #[schemars(regex(pattern = r"^([01]?[0-9]|2[0-3]):[0-5][0-9]$"))]
    pub start: String,
    /// When it shuts. A time that is not after `start` is on the next day.
    #[schemars(regex(pattern = r"^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$"))]
    pub end: String,
    /// A name from the IANA database, such as Europe/Berlin. The default is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}

/// A day of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Weekday {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

impl Window {
    /// A window that opens every day, in UTC.
    pub fn new(start: impl Into<String>, end: impl Into<String>) -> Self {
        Self { days: Vec::new(), start: start.into(), end: end.into(), time_zone: None }
    }

    pub(super) fn check(&self, index: usize) -> Result<(), Problem> {
        self.parse().map(drop).map_err(|cause| Problem::invalid(format!("spec.rollout.windows[{index}].{cause}")))
    }

    /// The first moment from `now` on at which it is open, in Unix seconds. `None` if it is not valid.
    pub(crate) fn next_open(&self, now: i64) -> Option<i64> {
        let (start, end, zone) = self.parse().ok()?;
        let today = zone.to_datetime(Timestamp::from_second(now).ok()?).date();
        let instant = |day: Date, time| Some(zone.to_timestamp(day.to_datetime(time)).ok()?.as_second());
        let is_chosen = |day: &Date| {
            let weekday = day.weekday().to_monday_zero_offset();
            self.days.is_empty() || self.days.iter().any(|chosen| *chosen as i8 == weekday)
        };
        // Yesterday's may still be open, and a change of daylight saving can swallow one week's.
        today.yesterday().ok()?.series(1.day()).take(16).filter(is_chosen).find_map(|day| {
            let last_day = if end > start { day } else { day.tomorrow().ok()? };
            let (opens, shuts) = (instant(day, start)?.max(now), instant(last_day, end)?);
            (opens < shuts).then_some(opens)
        })
    }

    fn parse(&self) -> Result<(Time, Time, TimeZone), String> {
        let time = |field: &str, text: &str| {
            Time::strptime("%H:%M", text).map_err(|_| format!("{field} is {text:?}; write a time such as \"22:00\""))
        };
        let end = if self.end == "24:00" { Time::midnight() } else { time("end", &self.end)? };
        let name = self.time_zone.as_deref().unwrap_or("UTC");
        let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
            format!("timeZone is {name:?}, which is not known; write an IANA name such as Europe/Berlin")
        })?;
        Ok((time("start", &self.start)?, end, zone))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_berlin(days: &[Weekday], start: &str, end: &str) -> Window {
        Window { days: days.to_vec(), time_zone: Some("Europe/Berlin".into()), ..Window::new(start, end) }
    }

    fn next(window: &Window, now: &str) -> String {
        let now = format!("{now}:00Z").parse::<Timestamp>().unwrap().as_second();
        Timestamp::from_second(window.next_open(now).unwrap()).unwrap().strftime("%FT%R").to_string()
    }

    #[test]
    fn a_window_belongs_to_the_day_on_which_it_opens() {
        let night = in_berlin(&[Weekday::Sat], "22:00", "4:00");
        let cases = [
            ("2027-01-02T01:00", "2027-01-02T21:00"),
            ("2027-01-02T21:00", "2027-01-02T21:00"),
            ("2027-01-03T02:59", "2027-01-03T02:59"),
            ("2027-01-03T03:00", "2027-01-09T21:00"),
        ];
        for (now, opening) in cases {
            assert_eq!(next(&night, now), opening, "at {now}");
        }
    }

    #[test]
    fn both_ends_follow_the_wall_clock_through_a_change_of_daylight_saving() {
        let night = in_berlin(&[Weekday::Sat], "22:00", "04:00");
        assert_eq!(next(&night, "2027-03-28T01:59"), "2027-03-28T01:59");
        assert_eq!(next(&night, "2027-03-28T02:00"), "2027-04-03T20:00");
        assert_eq!(next(&night, "2027-10-30T19:00"), "2027-10-30T20:00");
        assert_eq!(next(&night, "2027-10-31T02:59"), "2027-10-31T02:59");
        let skipped = in_berlin(&[Weekday::Sun], "02:30", "03:00");
        assert_eq!(next(&skipped, "2027-03-21T02:00"), "2027-04-04T00:30");
    }

    #[test]
    fn equal_ends_make_a_whole_day() {
        for end in ["00:00", "24:00"] {
            let sunday = Window { days: vec![Weekday::Sun], ..Window::new("00:00", end) };
            assert_eq!(next(&sunday, "2027-01-03T23:59"), "2027-01-03T23:59");
            assert_eq!(next(&sunday, "2027-01-04T00:00"), "2027-01-10T00:00");
        }
    }

    #[test]
    fn a_wrong_time_or_zone_is_named_and_never_opens() {
        let zone = |name: &str| Window { time_zone: Some(name.into()), ..Window::new("1:00", "2:00") };
        let cases = [
            (Window::new("10pm", "04:00"), "start is \"10pm\""),
            (Window::new("22:00", "25:00"), "end is \"25:00\""),
            (zone("Berlin"), "timeZone is \"Berlin\""),
            (zone("Etc/Unknown"), "timeZone is"),
        ];
        for (window, words) in cases {
            assert!(window.check(1).unwrap_err().message().starts_with(&format!("spec.rollout.windows[1].{words}")));
            assert_eq!(window.next_open(0), None);
        }
    }
}
