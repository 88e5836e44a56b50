//! The parameters of each op that must change nothing about who reaches what.

use serde_json::{Value, json};

use super::{Play, marks::Kind};
use crate::story::{Extras, Op};

const PAST: &str = "2020-01-01T00:00:00+00:00";
const FUTURE: &str = "2999-01-01T00:00:00+00:00";

impl Play<'_> {
    /// A field holds the marker if it has the same readers as the op's main content, for as long.
    pub(super) fn extras_of(&mut self, op: &Op, Extras { names_of, ids_of }: Extras) -> Value {
        let (marker, subject) = (self.marks.marker(self.now), names_of.subject);
        let note = json!({ "note": marker });
        match op {
            Op::Register { .. } => {
                let passport = json!({
                    "agent_id": self.identity(ids_of), "hub_id": names_of.tenant, "created_at": PAST,
                    "provider": marker, "model": marker, "region": marker, "version": 2,
                    "cost": { "input_per_mtok": 1, "output_per_mtok": 2, "latency_tier": marker },
                    "auth": {
                        "scheme": "jwt", "issuer": marker, "audience": marker,
                        "key_fingerprint": marker,
                    },
                });
                json!({ "passport": passport, "resume": resume(&marker), "rule": { "version": 2 } })
            }
            Op::SetResume { .. } => json!({ "resume": resume(&marker) }),
            Op::SetRule { .. } => json!({ "rule": { "version": 2 } }),
            Op::Open { .. } | Op::Consult { .. } => json!({
                "manifest_version": 1, "required_acks": 1, "ttl": "90m", "knobs": note,
                "labels": { "subject": subject, "note": marker },
            }),
            Op::Post { .. } => json!({ "envelope": {
                "envelope_id": self.ids.of(Kind::Envelope, ids_of), "created_at": PAST,
                "task_id": "job", "priority": "urgent", "depth": 1, "ttl_seconds": 1_000_000,
            } }),
            Op::Close(_) => json!({ "reason": "done" }),
            Op::ReportFailure { .. } => json!({ "error": "lost" }),
            Op::Observe { .. } => json!({ "metadata": {
                "spec": { "description": marker, "payload": note, "capability": marker },
                "created_at": PAST, "started_at": PAST, "last_progress_at": PAST,
                "completed_at": PAST, "expires_at": FUTURE, "result": note, "error": marker,
            } }),
            Op::Update(..) => json!({ "result": "half", "error": "slow" }),
            Op::Record { .. } => {
                json!({ "capability": "write", "outcome": "failed", "latency_ms": 5 })
            }
            _ => json!({ "tenant": names_of.tenant, "subject": subject }),
        }
    }
}

fn resume(marker: &str) -> Value {
    let example = json!({
        "title": marker, "outcome": marker, "note": marker,
        "task_id": "job", "channel_id": marker, "when": marker,
    });
    let counts = json!({ "n": 3, "completed": 1, "failed": 1, "expired": 1, "p50_latency_ms": 5 });
    json!({
        "domains": [marker], "examples": [example], "observed": { "search": counts },
        "version": 2, "last_updated": PAST,
    })
}
