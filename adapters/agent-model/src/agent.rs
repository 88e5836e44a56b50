//! The agent itself.

use std::time::Duration;

use partywall_core::{
    BoxError,
    agent::{Agent, Ending, Turn},
    async_trait,
    content::Part,
};

use crate::{
    InvalidSetting, Settings,
    conversation::Conversation,
    endpoint::Endpoint,
    provider::{Anthropic, OpenAi, Provider, Request},
    run::Run,
    tools::Tools,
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
    /// A model that speaks OpenAI's chat completions, as most servers do.
    pub fn openai(settings: Settings) -> Result<Self, InvalidSetting> {
        Self::new(&OpenAi, settings)
    }

    /// A model that speaks Anthropic's Messages.
    pub fn anthropic(settings: Settings) -> Result<Self, InvalidSetting> {
        Self::new(&Anthropic, settings)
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
        Run::begin(self, &turn).await?.finish().await
    }

    /// Offers the tools too, since a server may refuse a request for that alone.
    async fn check(&self) -> Result<(), BoxError> {
        let catalog = self.tools.catalog(None).await?;
        let mut conversation = Conversation::opening(vec![Part::text("Say OK.")], self.budget);
        let request =
            Request { instructions: None, rounds: conversation.rounds(), tools: &catalog.offers };
        Ok(self.endpoint.probe(&request).await?)
    }

    async fn shut_down(&self) {
        self.tools.shut_down().await;
    }
}
