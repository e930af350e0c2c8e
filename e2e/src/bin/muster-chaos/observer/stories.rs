//! What happened to each piece, in words, for the message of a failure.

use std::{collections::HashMap, time::Duration};

use muster_e2e::{Change, View, kinds::*};

use super::places::{Places, sent_to};

#[derive(Default)]
pub struct Stories {
    /// In order, each with its piece. Those of the run itself have none.
    lines: Vec<(String, String)>,
    /// By UID, what was last said of an object.
    told: HashMap<String, String>,
    moment: (u64, Duration),
}

impl Stories {
    /// Puts a line into every story that spans this moment.
    pub fn note(&mut self, line: String) {
        self.add("", format!("-- {line}"));
    }

    /// With that of its members that were admitted one by one.
    pub fn of(&self, piece: &str) -> String {
        let is_own = |of: &str| of.strip_prefix(piece).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
        let began = self.lines.iter().position(|(of, _)| is_own(of)).unwrap_or_default();
        // Faults and edits linger, so the last few before it began may matter too.
        let earlier = self.lines[..began].iter().enumerate().rev().filter(|(_, (of, _))| of.is_empty());
        let first = earlier.take(6).last().map_or(began, |(at, _)| at);
        let lines = self.lines[first..].iter().filter(|(of, _)| of.is_empty() || is_own(of));
        lines.fold(format!("\nThe story of {piece}:"), |story, (_, line)| story + "\n  " + line)
    }

    pub fn whole(&self) -> String {
        self.lines.iter().fold(String::new(), |story, (_, line)| story + line + "\n")
    }

    pub(super) fn advance(&mut self, revision: u64, now: Duration) {
        self.moment = (revision, now);
    }

    pub(super) fn add(&mut self, piece: &str, line: String) {
        let (revision, now) = self.moment;
        self.lines.push((piece.into(), format!("{:.1}s {revision} {line}", now.as_secs_f64())));
    }

    pub(super) fn tell(&mut self, piece: &str, change: &Change) {
        let summary = change.summary() + &details(change);
        if self.told.get(change.uid()) != Some(&summary) {
            let namespace = change.text("/metadata/namespace");
            self.add(piece, format!("{} {namespace}/{}: {summary}", change.kind.name, change.name()));
            self.told.insert(change.uid().into(), summary);
        }
    }
}

fn details(change: &Change) -> String {
    match change.kind {
        POD if change.shows("DisruptionTarget=True") => format!(" on {}, disrupted", change.text("/spec/nodeName")),
        POD if !change.at("/spec/nodeName").is_null() => format!(" on {}", change.text("/spec/nodeName")),
        POD if !sent_to(change).is_empty() => format!(" for {}", sent_to(change)),
        JOB => format!(
            "; {} at a time, {} succeeded",
            change.number("/spec/parallelism"),
            change.number("/status/succeeded")
        ),
        WORKLOAD => {
            let mut details = format!("; priority {}", change.number("/spec/priority"));
            for set in change.items("/status/admission/podSetAssignments") {
                details += &format!("; {} on {}", set["resourceUsage"], set.text("/flavors/cpu"));
            }
            details.extend(Places::of(change).sets().map(|(_, hosts)| format!("; at {}", hosts.join(" "))));
            if change.shows("Evicted=True/Moved") {
                details.extend(Places::promised(change).sets().map(|(_, hosts)| format!("; to {}", hosts.join(" "))));
            }
            for node in change.items("/status/unhealthyNodes") {
                details += &format!("; {} is unhealthy", node.text("/name"));
            }
            for check in change.items("/status/admissionChecks") {
                details += &format!("; {} is {}", check.text("/name"), check.text("/state"));
            }
            for pattern in ["Evicted=True", "muster.dev/QuotaClaimed=True"].into_iter().filter(|it| change.shows(it)) {
                details += &format!("; {:?}", change.message(pattern));
            }
            details + if change.at("/spec/active") == false { "; inactive" } else { "" }
        }
        _ => String::new(),
    }
}
