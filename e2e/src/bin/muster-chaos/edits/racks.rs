//! What else befalls the nodes of the topology: they close with their pods still there, go for good, go several at once,
//! and come.

use anyhow::Result;
use muster_e2e::{View, kinds::NODE};
use serde_json::{Value, json};

use super::Act;
use crate::{
    stage::{self, HOSTS_IN_RACK, MAINTENANCE, RACK},
    user::insist,
};

impl Act<'_> {
    pub(super) fn cordon_host(&self) -> Result<()> {
        let host = &self.busiest_host()?;
        self.told(host, || {
            self.cordon(host, true)?;
            self.user.pause(self.length * 3)?;
            self.cordon(host, false)
        })
    }

    /// Its window has begun, so all work must leave and none may come.
    pub(super) fn maintain_host(&self) -> Result<()> {
        let host = self.busiest_host()?;
        let [begun, over] = [json!("2020-01-01T00:00:00Z"), Value::Null]
            .map(|window| json!({"metadata": {"name": host, "annotations": {MAINTENANCE: window}}}));
        Act { length: self.length * 3, ..*self }.toggle(NODE, "", &begun, &over)
    }

    /// One of another name takes its slot, so whatever waits for the old one waits for ever.
    pub(super) fn replace_host(&self) -> Result<()> {
        let host = &self.busiest_host()?;
        let rack = self.rack_of(host);
        self.told(host, || {
            self.remove(host)?;
            self.user.pause(self.length)?;
            self.add_host(&rack).map(drop)
        })
    }

    /// All hosts of a rack stop being ready, and one of another rack is drained.
    pub(super) fn lose_rack(&self) -> Result<()> {
        let rack = self.rack_of(&self.busiest_host()?);
        let (lost, others): (Vec<_>, Vec<_>) = self.hosts().into_iter().partition(|(_, it)| *it == rack);
        let other = &self.busiest(&Vec::from_iter(others.iter().map(|(host, _)| host.as_str())))?;
        self.told(&format!("{rack} and {other}"), || {
            lost.iter().try_for_each(|(host, _)| insist(|| self.cluster.switch_off(host)))?;
            self.cordon(other, true)?;
            lost.iter().map(|(host, _)| host).chain([other]).try_for_each(|host| self.drain(host))?;
            self.user.pause(self.length * 3)?;
            lost.iter().for_each(|(host, _)| self.cluster.switch_on(host));
            self.cordon(other, false)
        })
    }

    /// It is taken away again with whatever runs there.
    pub(super) fn add_rack(&self) -> Result<()> {
        self.told("d", || {
            let hosts: Vec<_> = (0..HOSTS_IN_RACK).map(|_| self.add_host("d")).collect::<Result<_>>()?;
            self.user.pause(self.length * 5)?;
            hosts.iter().try_for_each(|host| self.remove(host))
        })
    }

    pub(super) fn busiest_host(&self) -> Result<String> {
        self.busiest(&Vec::from_iter(self.hosts().iter().map(|(host, _)| host.as_str())))
    }

    fn add_host(&self, rack: &str) -> Result<String> {
        let name = format!("{rack}-{}", self.user.books().revision());
        self.add(&name, stage::host(&name, rack)).map(|()| name)
    }

    /// Each with its rack.
    fn hosts(&self) -> Vec<(String, String)> {
        let books = self.user.books();
        let racked = books.nodes().filter(|node| !node.label(RACK).is_empty());
        racked.map(|node| (node.name().into(), node.label(RACK).into())).collect()
    }

    fn rack_of(&self, host: &str) -> String {
        self.hosts().into_iter().find(|(it, _)| it == host).unwrap_or_default().1
    }
}
