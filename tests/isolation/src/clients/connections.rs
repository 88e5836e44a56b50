//! Steps with connections, each with what its answer must be, and where its secret may go.

use std::{collections::BTreeSet, mem};

use serde_json::{Value, json};

use super::{
    conversations::document,
    server::CLERK,
    stage::{Play, query},
    story::{For, TOOL_SERVERS},
};
use crate::{
    checks::{Checked, markers, same},
    model::reaches,
    story::Who,
};

const CONNECTION: &str = "/connections/{name}";

impl Play {
    pub(super) async fn connect(&mut self, server: &'static str, actor: For) -> Checked {
        let body = json!({ "secret": self.marker(), "actor": actor });
        let (status, _) = self.ask("PUT", CONNECTION, &format!("{CLERK}.{server}"), body).await?;
        same("Connections", status, self.for_people(204))?;
        if self.who.is_person() {
            self.connections.insert((Who { actor, ..self.who }, server), self.label);
        }
        let stored = self.server.secrets.secrets_after(uuid::Uuid::nil(), 100).await.unwrap();
        same(
            "No leak",
            (stored.len(), markers(&format!("{stored:?}"))),
            (self.connections.len(), BTreeSet::new()),
        )
    }

    pub(super) async fn disconnect(&mut self, server: &'static str, actor: For) -> Checked {
        let (status, _) = self
            .ask("DELETE", CONNECTION, &format!("{CLERK}.{server}{}", query(actor)), Value::Null)
            .await?;
        if self.who.is_person() {
            self.connections.remove(&(Who { actor, ..self.who }, server));
        }
        same("Connections", status, self.for_people(204))
    }

    pub(super) async fn list_connections(&mut self) -> Checked {
        let (status, listed) = self.ask("GET", "/connections", "", Value::Null).await?;
        same("Connections", status, self.for_people(200))?;
        let items = document(&listed)["items"].as_array().cloned().unwrap_or_default();
        let made = items
            .iter()
            .filter(|it| it["connected"] == true)
            .map(|it| json!([it["actor"], it["name"]]));
        let hers =
            self.connections.keys().filter(|(owner, _)| status == 200 && reaches(self.who, *owner));
        let hers = hers.map(|(owner, server)| json!([owner.actor, format!("{CLERK}.{server}")]));
        same("Connections", Vec::from_iter(made), hers.collect())?;
        let consent = format!("{CLERK}.crm/authorization");
        same(
            "Connections",
            self.ask("POST", "/connections/{name}/authorization", &consent, Value::Null).await?.0,
            self.for_people(400),
        )?;
        // All that is stored of her turns, which `ask` searches.
        self.ask("GET", "/export", "", Value::Null).await.map(drop)
    }

    pub(super) async fn use_tools(&mut self) -> Checked {
        // The request's key would be a marker in her export.
        self.owners.insert(self.label, self.who);
        let result = self
            .over_mcp("tools/call", json!({ "name": CLERK, "arguments": { "message": "Go" } }))
            .await?;
        same("Agreement", &result["isError"], &json!(false))?;
        let received = mem::take(&mut *self.server.received.lock().unwrap());
        for party in TOOL_SERVERS.into_iter().chain(["model"]) {
            let all = String::from_iter(
                received.iter().filter(|it| it.0 == party).map(|it| format!("{} ", it.1)),
            );
            let hers = self.connections.get(&(self.who, party)).copied();
            same(
                "Connections",
                (party, markers(&all), all.contains("tools/call")),
                (party, BTreeSet::from_iter(hers), hers.is_some()),
            )?;
        }
        Ok(())
    }

    fn for_people(&self, status: u16) -> u16 {
        if self.who.is_person() { status } else { 403 }
    }
}
