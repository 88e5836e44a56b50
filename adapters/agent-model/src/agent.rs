//! The agent itself.

use std::{sync::Arc, time::Duration};

use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Folders, Turn},
    async_trait,
    connection::Connection,
    content::Part,
    task::{Failure, FailureKind},
};
use url::Url;

use crate::{
    Api, InvalidSetting, Settings,
    conversation::Conversation,
    endpoint::Endpoint,
    error::{Error, FAILED},
    provider::{Anthropic, OpenAi, Provider, Request, Responses},
    run::Run,
    tools::{NoCatalog, Tools},
};

/// A model behind an HTTP API, and its tools. Making one opens and starts nothing.
pub struct ModelAgent {
    pub(crate) endpoint: Endpoint,
    pub(crate) tools: Tools,
    pub(crate) instructions: Option<String>,
    pub(crate) budget: usize,
    pub(crate) max_steps: usize,
    pub(crate) approval_timeout: Duration,
}

impl ModelAgent {
    /// A model that speaks one of OpenAI's [APIs](Settings::api), as most servers do.
    pub fn openai(settings: Settings) -> Result<Self, InvalidSetting> {
        let is_openai = Url::parse(&settings.base_url).is_ok_and(|url| {
            url.host_str().is_some_and(|host| format!(".{host}").ends_with(".api.openai.com"))
        });
        match settings.api.unwrap_or(if is_openai { Api::Responses } else { Api::Chat }) {
            Api::Chat => Self::new(&OpenAi, settings),
            Api::Responses => {
                Responses::check_body(&settings.body).and_then(|()| Self::new(&Responses, settings))
            }
        }
    }

    /// A model that speaks Anthropic's Messages.
    pub fn anthropic(settings: Settings) -> Result<Self, InvalidSetting> {
        match settings.api {
            Some(_) => Err(InvalidSetting::secret("api", "it is only for the kind \"openai\"")),
            None => Self::new(&Anthropic, settings),
        }
    }

    fn new(provider: &'static dyn Provider, settings: Settings) -> Result<Self, InvalidSetting> {
        let Settings { context_budget_tokens, max_steps, approval_timeout_s, .. } = settings;
        Ok(Self {
            endpoint: Endpoint::new(provider, &settings)?,
            tools: Tools::new(&settings)?,
            instructions: settings.instructions.filter(|text| !text.trim().is_empty()),
            budget: InvalidSetting::positive("context_budget_tokens", context_budget_tokens)?,
            max_steps: InvalidSetting::positive("max_steps", max_steps)?,
            approval_timeout: InvalidSetting::seconds("approval_timeout_s", approval_timeout_s)?,
        })
    }
}

#[async_trait]
impl Agent for ModelAgent {
    async fn run(&self, turn: Turn) -> Result<Ending, BoxError> {
        let outcome = async { Box::pin(Run::begin(self, &turn)).await?.finish().await }.await;
        outcome.or_else(|cause| {
            let (words, kind, is_passing) =
                match (cause.downcast_ref::<Error>(), cause.downcast_ref()) {
                    (Some(error), _) => {
                        (error.for_the_caller(), error.kind(), error.leaves_message())
                    }
                    (_, Some(NoCatalog::Needs(need))) => {
                        return Ok(Ending::NeedsConnection(need.clone(), self.approval_timeout));
                    }
                    (_, Some(NoCatalog::Unavailable(_))) => (FAILED, FailureKind::Busy, true),
                    (None, None) => return Err(cause),
                };
            Ok(Ending::Failed(Failure::reported(words, &*cause).being(kind).passing(is_passing)))
        })
    }

    fn connections(&self) -> Vec<Connection> {
        self.tools.connections()
    }

    fn folders(&self) -> Option<Arc<dyn Folders>> {
        self.tools.folders()
    }

    fn resumes(&self) -> bool {
        true
    }

    fn reserves(&self) -> bool {
        true
    }

    /// Offers the tools too, since a server may refuse a request for that alone.
    async fn check(&self) -> Result<(), BoxError> {
        let catalog = self.tools.catalog(None).await?;
        let mut conversation = Conversation::opening(vec![Part::text("Say OK.")], self.budget);
        let request = Request {
            instructions: None,
            rounds: conversation.rounds(),
            tools: &catalog.offers,
            wants_reasoning: false,
        };
        Ok(self.endpoint.probe(&request, None).await?)
    }

    async fn shut_down(&self) {
        self.tools.shut_down().await;
    }
}
