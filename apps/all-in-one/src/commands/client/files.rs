//! `partywall files`.

use std::{
    fs::{self, File, Permissions},
    io::{self, IsTerminal, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use clap::{Args, Subcommand};
use partywall_remote::Body;
use reqwest::{
    Method, RequestBuilder,
    header::{CONTENT_DISPOSITION, CONTENT_LENGTH},
};
use serde_json::Value;

use super::{
    own::cell,
    server::{Server, ServerFlags},
};
use crate::{
    files::{canonical, folder_of},
    terminal::{note, one_line, print_json, print_table},
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  partywall files list attachments
  partywall files put sales.xlsx
  partywall files get out/sales.xlsx --output fixed.xlsx
  partywall files remove sales.xlsx --actor concierge";

/// The answer to an upload comes only after its last byte.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(86_400);
const MAX_LIST_BYTES: usize = 16 << 20;

#[derive(Subcommand)]
pub(crate) enum Files {
    /// List a folder
    #[command(after_help = EXAMPLES)]
    List {
        /// Its path [default: the work folder itself]
        path: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        whose: Whose,
    },
    /// Download a file
    #[command(after_help = EXAMPLES)]
    Get {
        /// Its path in the work folder
        path: String,
        /// Write this file, or with a dash, standard output [default: a new file of its name]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        whose: Whose,
    },
    /// Upload a file, in place of any at its path
    #[command(after_help = EXAMPLES)]
    Put {
        /// The file here
        file: PathBuf,
        /// Its path in the work folder, or a folder with a slash at the end [default: its name]
        path: Option<String>,
        #[command(flatten)]
        whose: Whose,
    },
    /// Remove a file, or a folder that is empty
    #[command(after_help = EXAMPLES)]
    Remove {
        /// Its path in the work folder
        path: String,
        #[command(flatten)]
        whose: Whose,
    },
}

#[derive(Args)]
pub(crate) struct Whose {
    /// Use the folder of this actor of yours
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    #[command(flatten)]
    server: ServerFlags,
}

impl Files {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::List { path, json, whose } => list(&path.unwrap_or_default(), json, whose).await,
            Self::Get { path, output, whose } => get(&path, output, whose).await,
            Self::Put { file, path, whose } => put(&file, path.unwrap_or_default(), whose).await,
            Self::Remove { path, whose } => {
                let (server, request) = whose.request(Method::DELETE, &path).await?;
                server.site.send(request).await?;
                note(format!("Removed {}.", one_line(&path)));
                Ok(())
            }
        }
    }
}

impl Whose {
    async fn request(self, method: Method, path: &str) -> anyhow::Result<(Server, RequestBuilder)> {
        let names = Vec::from_iter(path.split('/').filter(|name| *name != "."));
        // A URL would drop it without a word, and so name another file.
        ensure!(!names.contains(&".."), "a path in the work folder cannot have `..`");
        let server = self.server.reach().await?;
        let route =
            [&["files", &server.agent][..], if names.is_empty() { &[""][..] } else { &names }]
                .concat();
        let request = server.site.request(method, &route, &[("actor", self.actor)]).await?;
        Ok((server, request))
    }

    /// The body, if the path is of the kind that is wanted.
    async fn open(self, path: &str, wants_file: bool) -> anyhow::Result<Body> {
        let (server, request) = self.request(Method::GET, path).await?;
        let reply = server.site.send(request).await?;
        match (reply.headers().contains_key(CONTENT_DISPOSITION), wants_file) {
            (true, true) => Ok(reply.body(usize::MAX)),
            (false, false) => Ok(reply.body(MAX_LIST_BYTES)),
            (true, false) => bail!("that is a file: use `partywall files get`"),
            (false, true) => bail!("that is a folder: use `partywall files list`"),
        }
    }
}

async fn list(path: &str, json: bool, whose: Whose) -> anyhow::Result<()> {
    let listed: Value = serde_json::from_str(&whose.open(path, false).await?.text().await?)?;
    if listed["more"] == true {
        note("The folder has more than is listed.");
    }
    let row = |item: &Value| match item["is_folder"] == true {
        true => [cell(&item["name"]) + "/", String::new()],
        false => [cell(&item["name"]), cell(&item["size"])],
    };
    let rows = listed["items"].as_array().into_iter().flatten().map(row);
    if json { print_json(&listed["items"]) } else { print_table(["NAME", "BYTES"], rows) }
}

async fn get(path: &str, output: Option<PathBuf>, whose: Whose) -> anyhow::Result<()> {
    let copy = async |to: &mut dyn Write| {
        let mut body = whose.open(path, true).await?;
        while let Some(chunk) = body.chunk().await.context("the file was cut short")? {
            to.write_all(&chunk)?;
        }
        anyhow::Ok(to.flush()?)
    };
    if output.as_deref() == Some("-".as_ref()) {
        // An agent wrote it, and a terminal would obey its escape codes.
        ensure!(
            !io::stdout().is_terminal(),
            "standard output is a terminal: pipe it, or name a file"
        );
        return copy(&mut io::stdout()).await;
    }
    let own_name = Path::new(path).file_name().context("the path names no file")?;
    let target = match output.as_deref() {
        Some(folder) if folder.is_dir() => folder.join(own_name),
        named => named.unwrap_or(own_name.as_ref()).into(),
    };
    let shown = one_line(&target.display().to_string());
    let (there, cannot_write) = (fs::metadata(&target).ok(), || format!("cannot write {shown}"));
    ensure!(
        there.is_none() || output.as_ref() == Some(&target),
        "{shown} exists: name it in --output to replace it"
    );
    if there.as_ref().is_some_and(|it| !it.is_file()) {
        return copy(&mut File::create(&target).with_context(cannot_write)?).await;
    }
    // What is there stays until the whole file has come, and a link stays a link.
    let real = canonical(&std::path::absolute(&target)?);
    let permissions = there.map_or(Permissions::from_mode(0o666), |it| it.permissions());
    let file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder_of(&real));
    let mut file = file.with_context(cannot_write)?;
    copy(&mut file).await?;
    file.persist(&real).map_err(|it| it.error).with_context(cannot_write)?;
    note(format!("Wrote {shown}."));
    Ok(())
}

async fn put(file: &Path, mut path: String, whose: Whose) -> anyhow::Result<()> {
    let source = tokio::fs::File::open(file)
        .await
        .with_context(|| format!("cannot read {}", file.display()))?;
    let about = source.metadata().await?;
    ensure!(!about.is_dir(), "{} is a folder", file.display());
    if path.is_empty() || path.ends_with('/') {
        path += &file.file_name().unwrap_or_default().to_string_lossy();
    }
    let (server, mut request) = whose.request(Method::PUT, &path).await?;
    if about.is_file() {
        request = request.header(CONTENT_LENGTH, about.len());
    }
    server.site.send_within(request.body(source), UPLOAD_PATIENCE).await?;
    note(format!("Stored {}.", one_line(&path)));
    Ok(())
}
