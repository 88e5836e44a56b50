//! What metrics and spans say about a request.

/// The door that a path belongs to. The rest of a path is the caller's choice, so it names nothing.
pub(super) fn door(path: &str) -> &'static str {
    match path.split('/').nth(1) {
        Some("a2a" | ".well-known") => "a2a",
        Some("acp") => "acp",
        Some("hub") => "hub",
        Some("v1") => "openai",
        Some("mcp") => "mcp",
        Some("files") => "files",
        Some("" | "connected" | "console" | "sign-in" | "sign-out") => "console",
        Some("admin" | "agents" | "connections" | "export" | "usage" | "whoami") => "admin",
        Some("healthz" | "readyz") => "health",
        _ => "other",
    }
}
