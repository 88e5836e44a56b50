//! A person's connections, and the turns that wait for them.

use std::{mem, sync::Arc};

use super::{Caller, Error, Sessions, Shared, run::Launch};
use crate::{
    BoxError, Incident,
    access::{Action, Owned, Permit, Scope},
    agent::{Connections, Lender, NotConnected, Proof},
    audit::{self, Deed},
    connection::{Connection, ConnectionId, Kind, Need},
    lock::lock,
    principal::{Name, Principal},
    store::{Guard, StoreError, TaskQuery},
    task::{Failure, FailureCode, Stage, State, Task},
};

/// Bounds what one person has stored, since she can name any actor.
const MAX_PER_PERSON: usize = 256;
const TASKS_AT_ONCE: usize = 100;

/// A person, with her connections and those that she makes for her actors.
#[derive(Clone)]
pub struct Connector {
    sessions: Sessions,
    permit: Permit,
    connections: Arc<dyn Connections>,
}

/// How one connection stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Connected {
    /// Which it is.
    pub id: ConnectionId,
    /// How it is made and where it leads, unless she is offered it no longer.
    pub connection: Option<Connection>,
    /// Whether there is a credential. The service may still refuse it.
    pub is_connected: bool,
}

/// Someone whose waiting turns may be able to go on.
struct Waiter(Principal);

impl Owned for Waiter {
    fn owner(&self) -> &Principal {
        &self.0
    }
}

impl Sessions {
    /// What this scope can do with connections. An actor can do nothing.
    pub fn connector(&self, scope: &Scope) -> Result<Connector, Error> {
        let refusal = |text| Error::Refused(Failure::new(FailureCode::Forbidden, text));
        let permit = scope.permit(Action::Connect, scope.principal(), &[]);
        let permit = permit
            .map_err(|_| refusal("Only the person herself may see and change her connections."))?;
        let connections = self
            .0
            .connections
            .clone()
            .ok_or_else(|| refusal("This server keeps no connections."))?;
        Ok(Connector { sessions: self.clone(), permit, connections })
    }
}

impl Connector {
    /// Each that her agents have, and each that she has made, in order of owner and name.
    pub async fn list(&self) -> Result<Vec<Connected>, Error> {
        let (made, offered, mut all) = (self.made().await?, self.offered(), Vec::new());
        for (name, connection) in &offered {
            let id = self.id(name, None);
            let is_connected =
                self.connections.is_renewed(&id, connection, None).await.map_err(failed)?;
            all.push(Connected { id, connection: Some(connection.clone()), is_connected });
        }
        for id in made {
            let connection =
                offered.iter().find(|(name, _)| *name == id.name).map(|(_, it)| it.clone());
            if connection.is_none() || !id.owner.is_person() {
                let is_connected = match &connection {
                    Some(it) => self.connections.is_renewed(&id, it, None).await.map_err(failed)?,
                    None => true,
                };
                all.push(Connected { id, connection, is_connected });
            }
        }
        all.sort_by(|one, other| one.id.cmp(&other.id));
        Ok(all)
    }

    /// Whether any of her agents has a connection.
    pub fn offers_any(&self) -> bool {
        !self.offered().is_empty()
    }

    /// Where to send her browser, for a connection that is made by her consent.
    pub async fn authorize(&self, name: &str, actor: Option<Name>) -> Result<String, Error> {
        let (id, connection) = self.with_room(name, actor).await?;
        self.connections.authorize(&self.permit, &id, &connection).await.map_err(not_connected)
    }

    /// Makes a connection, and sets the turns that wait for it going.
    pub async fn connect(
        &self,
        name: &str,
        actor: Option<Name>,
        proof: Proof,
    ) -> Result<(), Error> {
        let _admitted = self.sessions.0.admit()?;
        let ((id, connection), this) = (self.with_room(name, actor).await?, self.clone());
        let work = self.sessions.0.work.spawn(async move {
            let Self { sessions: Sessions(shared), permit, connections } = &this;
            let her = permit.scope().principal();
            let entry = shared.entry(&id.owner, her, Deed::Connect { connection: id.name.clone() });
            connections
                .connect(permit, &id, &connection, proof, &entry)
                .await
                .map_err(not_connected)?;
            audit::record(Some(her), "connect", &id.name, entry.deed.outcome());
            if go_on(shared, her, Some(&id)).await.is_err() {
                shared.look_again(her);
            }
            Ok(())
        });
        work.await.map_err(|panic| StoreError::Failed(panic.into()))?
    }

    /// Removes a connection, whatever has become of its agent.
    pub async fn disconnect(&self, name: &str, actor: Option<Name>) -> Result<(), Error> {
        let (id, her) = (self.id(name, actor), self.permit.scope().principal());
        // The entry must not hold a name that she made up.
        if !self.made().await?.contains(&id) {
            return self.find(name).map(drop);
        }
        let entry =
            self.sessions.0.entry(&id.owner, her, Deed::Disconnect { connection: name.into() });
        self.connections.disconnect(&self.permit, &id, &entry).await.map_err(failed)?;
        audit::record(Some(her), "connect", name, entry.deed.outcome());
        Ok(())
    }

    fn id(&self, name: &str, actor: Option<Name>) -> ConnectionId {
        ConnectionId {
            owner: self.permit.scope().principal().clone().with_actor(actor),
            name: name.into(),
        }
    }

    fn offered(&self) -> Vec<(String, Connection)> {
        let named = |caller: Caller| {
            let connections = caller.served.agent.connections().into_iter();
            connections.map(move |connection| (connection.name(caller.agent()), connection))
        };
        self.sessions.callers(self.permit.scope()).into_iter().flat_map(named).collect()
    }

    fn find(&self, name: &str) -> Result<Connection, Error> {
        let found = self.offered().into_iter().find(|(offered, _)| offered == name);
        found.map(|(_, connection)| connection).ok_or(Error::ConnectionNotFound)
    }

    async fn made(&self) -> Result<Vec<ConnectionId>, Error> {
        self.connections.made(self.permit.scope()).await.map_err(failed)
    }

    async fn with_room(
        &self,
        name: &str,
        actor: Option<Name>,
    ) -> Result<(ConnectionId, Connection), Error> {
        let (id, connection, made) = (self.id(name, actor), self.find(name)?, self.made().await?);
        if made.len() >= MAX_PER_PERSON && !made.contains(&id) {
            return Err(Error::Invalid("A person can have at most 256 connections"));
        }
        Ok((id, connection))
    }
}

impl Shared {
    /// Has her waiting turns looked at within a second.
    pub(super) fn look_again(&self, owner: &Principal) {
        lock(&self.to_look_at).insert(owner.person());
    }
}

/// Sets going the turns of whoever has presented a token, or may have connected just as one began to wait.
pub(super) async fn look_at_waiting(shared: Arc<Shared>) -> Result<(), StoreError> {
    let Some(connections) = &shared.connections else { return Ok(()) };
    let (mut people, lineup) = (mem::take(&mut *lock(&shared.to_look_at)), shared.agents.lineup());
    let all = lineup.by_key.values().flat_map(|served| served.agent.connections());
    let any_exchanges = all.into_iter().any(|it| it.method.kind() == Kind::Exchange);
    people.extend(
        connections.take_presenters().iter().filter(|_| any_exchanges).map(Principal::person),
    );
    let mut outcome = Ok(());
    for person in people {
        if let Err(Error::Store(away @ StoreError::Unavailable(_))) =
            go_on(&shared, &person, None).await
        {
            shared.look_again(&person);
            outcome = Err(away);
        }
    }
    outcome
}

/// Runs a person's turns that wait for the connection just `made`, or else for any that is renewed.
async fn go_on(
    shared: &Arc<Shared>,
    person: &Principal,
    made: Option<&ConnectionId>,
) -> Result<(), Error> {
    let (_admitted, permit) = (shared.admit()?, Permit::to_run(&Waiter(person.clone())));
    for (agent, served) in &shared.agents.lineup().by_key {
        let (connections, mut query) =
            (served.agent.connections(), TaskQuery::first(TASKS_AT_ONCE));
        query.stage = Some(Stage::AuthRequired);
        while !connections.is_empty() {
            let page = shared.store.tasks(permit.scope(), agent, &query).await?;
            for task in page.tasks.into_iter().map(|view| view.task) {
                let Some(need) = task.need() else { continue };
                let connection = connections.iter().find(|it| it.name(agent) == need.id.name);
                if made == Some(&need.id) || is_renewed(shared, need, connection).await? {
                    let permit = shared.permit_as_last_seen(&task).await?;
                    shared.caller_at(permit.scope(), agent).run_again(&permit, task).await?;
                }
            }
            query.after = page.next;
            if query.after.is_none() {
                break;
            }
        }
    }
    Ok(())
}

/// A connection that the agent has no longer holds nothing up.
async fn is_renewed(
    shared: &Shared,
    need: &Need,
    connection: Option<&Connection>,
) -> Result<bool, Error> {
    let Some((connections, connection)) = shared.connections.as_ref().zip(connection) else {
        return Ok(true);
    };
    connections.is_renewed(&need.id, connection, need.refused.as_deref()).await.map_err(failed)
}

impl Caller {
    pub(super) fn lender(&self, owner: &Principal) -> Lender {
        let Shared { connections, gate, .. } = &*self.shared;
        Lender {
            owner: owner.clone(),
            agent: self.served.profile.clone(),
            connections: connections.clone(),
            gate: gate.clone(),
        }
    }

    async fn run_again(&self, permit: &Permit, task: Task) -> Result<(), Error> {
        let prompt = self.prompt_from(&task, self.events_of_turn(&task).await?).await?;
        let launch = Launch::taking_up(self, task.key.session);
        let (id, person) = (task.id, task.owner.person());
        let write = self.shared.entering(permit, task, Vec::new(), State::Working);
        match launch.commit(write.guarded(Guard::Leased), Vec::new(), prompt).await? {
            Some(_) => tracing::debug!(task = %id, "a turn has its connection"),
            // It may only have been given a hook meanwhile.
            None => self.shared.look_again(&person),
        }
        Ok(())
    }
}

fn failed(cause: BoxError) -> Error {
    match cause.downcast::<StoreError>() {
        Ok(of_store) => (*of_store).into(),
        Err(other) => Error::Connection(Incident::report("a connection failed", &*other)),
    }
}

fn not_connected(why: NotConnected) -> Error {
    match why {
        NotConnected::Invalid(reason) => Error::Invalid(reason),
        NotConnected::Failed(cause) => failed(cause),
    }
}
