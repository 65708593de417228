//! Prometheus' text format, version 0.0.4, which every scraper reads. It is written at each scrape from values that
//! are kept anyway, so no series costs memory of its own.

use std::fmt::{Display, Write};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response};

/// The upper bounds of a histogram's buckets, in seconds.
const BOUNDS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];

pub(crate) type Labels<'a> = &'a [(&'a str, &'a str)];

/// The answer to one scrape.
#[derive(Default)]
pub(crate) struct Page(String);

/// A metric to which series are being added.
pub(crate) struct Family<'a> {
    text: &'a mut String,
    name: &'static str,
}

#[derive(Default)]
pub(crate) struct Histogram {
    /// The buckets are cumulative: each counts every observation up to its bound.
    buckets: [u64; BOUNDS.len()],
    count: u64,
    sum: Duration,
}

impl Page {
    pub(crate) fn gauge(&mut self, name: &'static str, help: &str) -> Family<'_> {
        self.family("gauge", name, help)
    }

    pub(crate) fn counter(&mut self, name: &'static str, help: &str) -> Family<'_> {
        self.family("counter", name, help)
    }

    pub(crate) fn histogram(&mut self, name: &'static str, help: &str) -> Family<'_> {
        self.family("histogram", name, help)
    }

    pub(crate) fn into_response(self) -> Response<String> {
        let mut response = Response::new(self.0);
        let format = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, format);
        response
    }

    fn family(&mut self, type_: &str, name: &'static str, help: &str) -> Family<'_> {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {type_}");
        Family { text: &mut self.0, name }
    }
}

impl Family<'_> {
    pub(crate) fn add(&mut self, labels: Labels<'_>, value: impl Display) {
        self.line("", labels, &value);
    }

    pub(crate) fn add_histogram(&mut self, labels: Labels<'_>, histogram: &Histogram) {
        let bounded = BOUNDS.iter().map(f64::to_string).zip(histogram.buckets);
        for (bound, count) in bounded.chain([("+Inf".to_owned(), histogram.count)]) {
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), &count);
        }
        self.line("_sum", labels, &histogram.sum.as_secs_f64());
        self.line("_count", labels, &histogram.count);
    }

    fn line(&mut self, suffix: &str, labels: Labels<'_>, value: &dyn Display) {
        self.text.extend([self.name, suffix]);
        for (index, (name, text)) in labels.iter().enumerate() {
            self.text.extend([if index == 0 { "{" } else { "," }, name, "=\""]);
            for c in text.chars() {
                match c {
                    '\\' | '"' | '\n' => self.text.extend(c.escape_default()),
                    _ => self.text.push(c),
                }
            }
            self.text.push('"');
        }
        let _ = writeln!(self.text, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }
}

impl Histogram {
    pub(crate) fn observe(&mut self, time: Duration) {
        for (bucket, bound) in self.buckets.iter_mut().zip(BOUNDS) {
            *bucket += u64::from(time.as_secs_f64() <= bound);
        }
        self.count += 1;
        self.sum += time;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_end_its_quotes_or_its_line() {
        let mut page = Page::default();
        page.gauge("m", "Help.").add(&[("a", "\"} 1\n\\"), ("b", "é")], 2);
        assert_eq!(page.0, "# HELP m Help.\n# TYPE m gauge\nm{a=\"\\\"} 1\\n\\\\\",b=\"é\"} 2\n");
    }

    #[test]
    fn a_bucket_counts_all_up_to_its_bound() {
        let (mut page, mut histogram) = (Page::default(), Histogram::default());
        for milliseconds in [250, 500, 61_000] {
            histogram.observe(Duration::from_millis(milliseconds));
        }
        page.histogram("m", "Help.").add_histogram(&[], &histogram);
        let values: Vec<&str> = page.0.lines().skip(2).filter_map(|line| line.rsplit(' ').next()).collect();
        assert_eq!(values, ["0", "0", "0", "0", "1", "2", "2", "2", "2", "2", "3", "61.75", "3"]);
    }
}
