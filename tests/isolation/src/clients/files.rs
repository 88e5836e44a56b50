//! Steps in work folders, each with what its answer must be.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    conversations::document,
    stage::{Play, query},
    story::{For, SETTINGS},
};
use crate::{
    checks::{Checked, markers, same},
    story::Who,
};

const FILE: &str = "/files/{agent}/{*path}";

impl Play {
    pub(super) async fn put_file(
        &mut self,
        agent: &'static str,
        actor: For,
        name: &'static str,
    ) -> Checked {
        let (status, _) = self
            .ask("PUT", FILE, &format!("{agent}/{name}{}", query(actor)), json!(self.marker()))
            .await?;
        if let Ok(owner) = self.folder_to_change(actor, name) {
            self.files.insert((owner, agent, name), self.label);
            self.owners.insert(self.label, owner);
        }
        same("Agreement", status, self.folder_to_change(actor, name).err().unwrap_or(204))
    }

    pub(super) async fn remove_file(
        &mut self,
        agent: &'static str,
        actor: For,
        name: &'static str,
    ) -> Checked {
        let (status, _) = self
            .ask("DELETE", FILE, &format!("{agent}/{name}{}", query(actor)), Value::Null)
            .await?;
        let removed = self
            .folder_to_change(actor, name)
            .and_then(|owner| self.files.remove(&(owner, agent, name)).ok_or(404));
        same("Agreement", status, removed.err().unwrap_or(204))
    }

    pub(super) async fn read_files(&mut self, agent: &'static str, actor: For) -> Checked {
        let (status, listed) = self
            .ask("GET", "/files/{agent}/", &format!("{agent}/{}", query(actor)), Value::Null)
            .await?;
        same("Agreement", status, self.folder(actor).err().unwrap_or(200))?;
        let is_there = |((owner, at, _), _): &(&(Who, &str, &str), _)| {
            self.folder(actor) == Ok(*owner) && *at == agent
        };
        let expected = Vec::from_iter(
            self.files.iter().filter(is_there).map(|((.., name), label)| (*name, *label)),
        );
        let items = document(&listed)["items"].as_array().cloned().unwrap_or_default();
        same(
            "Agreement",
            Vec::from_iter(items.iter().map(|it| it["name"].as_str().unwrap())),
            expected.iter().map(|it| it.0).collect(),
        )?;
        for (name, label) in expected {
            let (_, content) = self
                .ask("GET", FILE, &format!("{agent}/{name}{}", query(actor)), Value::Null)
                .await?;
            same("Agreement", markers(&content), BTreeSet::from([label]))?;
        }
        // Sent so that no client takes the dots out.
        same(
            "Agreement",
            self.ask("GET", FILE, &format!("{agent}/..%2Fhome"), Value::Null).await?.0,
            400,
        )
    }

    /// Whose folder it is, or else the status of the refusal.
    fn folder(&self, actor: For) -> Result<Who, u16> {
        match actor {
            None => Ok(self.who),
            Some(actor) if self.who.is_person() => Ok(self.who.via(actor)),
            Some(_) => Err(404),
        }
    }

    fn folder_to_change(&self, actor: For, name: &str) -> Result<Who, u16> {
        let owner = self.folder(actor)?;
        if name == SETTINGS && !self.who.is_person() { Err(403) } else { Ok(owner) }
    }
}
