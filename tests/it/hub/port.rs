//! What every store must do for the hub, asked of its port directly.

use std::sync::Arc;

use partywall_core::hub::{
    AgentId, ChannelId,
    ChannelType::Conversation,
    EndpointId, Envelope, Hub, Task, TaskId,
    store::{After, Digest, Erased, HubStore, Realm, Whose},
};
use serde_json::{from_value, json};

use super::{Agent, object, said};
use crate::support::{
    people::scope,
    stores::{Opened, Storage},
};

on_every_store!(
    a_realm_finds_its_own_tenants_records_and_no_others,
    a_realm_changes_its_own_tenants_identities_and_no_others,
    only_the_connection_that_is_bound_reads_an_inbox_until_it_is_released,
    an_erasure_takes_one_persons_things_and_leaves_her_namesakes,
);

/// Ana has told Ben something, and Ben has answered. Each has a task with a checkpoint.
struct Scene {
    store: Arc<dyn HubStore>,
    realm: Realm,
    ana: Agent,
    ben: Agent,
    channel: ChannelId,
    cause: Digest,
    _hub: Hub,
}

impl Scene {
    /// `tenant` is empty, or begins with an `@`.
    async fn new(storage: &Storage, tenant: &str) -> Self {
        let store: Arc<dyn HubStore> = match storage.open().await {
            Opened::Memory(store) => store,
            Opened::Sql(store) => store,
        };
        let hub = Hub::builder(store.clone()).start();
        let ana = Agent::named(&hub, &format!("ana{tenant}"), "ana", json!({})).await;
        let ben = Agent::named(&hub, &format!("ben{tenant}"), "ben", json!({})).await;
        let channel = ana.open(Conversation, &[&ben]).await;
        let mut hers = ana.draft(channel, "hers");
        hers.causation_id = Some(ben.note(channel, "his").await.unwrap().to_string());
        let cause = Digest::of_cause(&hers).unwrap();
        ana.post(hers).await.unwrap();
        for (agent, name) in [(&ana, "hers"), (&ben, "his")] {
            agent.observe_task(Task::new(task(name), agent.id, name)).await.unwrap();
            agent.write_checkpoint(task(name), object(json!({"step": 1}))).await.unwrap();
        }
        let realm = Realm::of(&scope(&format!("ana{tenant}")).await);
        store.set_skill(&realm, ana.id, Some("skill".into())).await.unwrap();
        Self { store, realm, ana, ben, channel, cause, _hub: hub }
    }

    async fn endpoint(&self, agent: AgentId) -> EndpointId {
        self.store.members(&self.realm, &[agent]).await.unwrap()[0].endpoint.unwrap()
    }

    async fn texts(&self) -> Vec<String> {
        let log = self.store.log(&self.realm, self.channel, 0..=99).await.unwrap();
        Vec::from_iter(log.iter().filter_map(|logged| said(&logged.envelope)))
    }

    /// Whether each lookup finds something of Ana's.
    async fn found_by(&self, realm: &Realm, at: EndpointId) -> [bool; 14] {
        let (Self { store, channel, .. }, ana) = (self, self.ana.id);
        let (name, every_task) = ("ana".parse().unwrap(), from_value(json!({})).unwrap());
        let directory = store.profiles(realm, After::Name(String::new()), 9).await.unwrap();
        let log = store.log(realm, *channel, 0..=99).await.unwrap();
        [
            store.owned_by(realm, &name, "".."").await.unwrap() > 0,
            store.member_named(realm, &name).await.unwrap().is_some(),
            !store.members(realm, &[ana]).await.unwrap().is_empty(),
            !store.bindings(realm, at, None).await.unwrap().is_empty(),
            store.profile(realm, ana).await.unwrap().is_some(),
            directory.iter().any(|profile| profile.passport.agent_id == ana),
            store.skill(realm, ana).await.unwrap().is_some(),
            !store.channel_ids(realm, at, Whose::Anyone, 9).await.unwrap().is_empty(),
            log.iter().any(|logged| said(&logged.envelope).as_deref() == Some("hers")),
            store.caused(realm, *channel, self.cause).await.unwrap().is_some(),
            !store.owed(realm, at, ana, 0).await.unwrap().is_empty(),
            !store.tasks(realm, &[task("hers")]).await.unwrap().is_empty(),
            !store.task_ids(realm, at, &every_task, 9).await.unwrap().is_empty(),
            store.checkpoint(realm, &task("hers")).await.unwrap().is_some(),
        ]
    }

    async fn owed_to_ben(&self, at: EndpointId) -> Vec<Arc<Envelope>> {
        let owed = self.store.owed(&self.realm, at, self.ben.id, 0).await.unwrap();
        Vec::from_iter(owed.into_iter().map(|owed| owed.envelope).filter(|it| it.is_content()))
    }
}

fn task(name: &str) -> TaskId {
    name.parse().unwrap()
}

async fn a_realm_finds_its_own_tenants_records_and_no_others(storage: &Storage) {
    let scene = Scene::new(storage, "").await;
    let (at, foreign) = (scene.endpoint(scene.ana.id).await, Realm::of(&scope("ana@globex").await));
    assert_eq!(scene.found_by(&scene.realm, at).await, [true; 14]);
    assert_eq!(scene.found_by(&foreign, at).await, [false; 14]);
    for (realm, found) in [(&scene.realm, 1), (&foreign, 0)] {
        assert_eq!(scene.store.channels(realm, &[scene.channel]).await.unwrap().len(), found);
    }
}

async fn a_realm_changes_its_own_tenants_identities_and_no_others(storage: &Storage) {
    let Scene { store, realm: own, ana, .. } = &Scene::new(storage, "").await;
    for (realm, changes) in [(&Realm::of(&scope("ana@globex").await), false), (own, true)] {
        store.set_skill(realm, ana.id, None).await.unwrap();
        store.edit_member(realm, ana.id, Box::new(|member| member.endpoint = None)).await.unwrap();
        let edit = Box::new(|resume: &mut partywall_core::hub::Resume| {
            resume.summary = "edited".into();
            Ok(())
        });
        store.edit_resume(realm, ana.id, None, edit).await.unwrap().unwrap();
        let changed = [
            store.skill(own, ana.id).await.unwrap().is_none(),
            store.members(own, &[ana.id]).await.unwrap()[0].endpoint.is_none(),
            store.profile(own, ana.id).await.unwrap().unwrap().resume.summary == "edited",
        ];
        assert_eq!(changed, [changes; 3]);
        store.unregister(realm, ana.id).await.unwrap();
        assert_eq!(store.members(own, &[ana.id]).await.unwrap().is_empty(), changes);
    }
}

async fn only_the_connection_that_is_bound_reads_an_inbox_until_it_is_released(storage: &Storage) {
    let scene = Scene::new(storage, "").await;
    let (hers, his) = (scene.endpoint(scene.ana.id).await, scene.endpoint(scene.ben.id).await);
    assert_eq!((scene.owed_to_ben(hers).await.len(), scene.owed_to_ben(his).await.len()), (0, 1));
    let owed_at = async |at| {
        Vec::from_iter(scene.store.owed_at(at).await.unwrap().into_iter().map(|(_, id)| id))
    };
    assert_eq!(owed_at(his).await, [scene.ben.id]);
    assert_eq!(scene.store.waiting(his..=his).await.unwrap()[0].agent, scene.ben.id);

    scene.store.release(vec![his]).await.unwrap();
    assert!(scene.owed_to_ben(his).await.is_empty() && owed_at(his).await.is_empty());
    assert_eq!(owed_at(hers).await, [scene.ana.id]);
}

async fn an_erasure_takes_one_persons_things_and_leaves_her_namesakes(storage: &Storage) {
    let (scene, elsewhere) = (Scene::new(storage, "").await, Scene::new(storage, "@globex").await);
    let (hers, his) = (scene.endpoint(scene.ana.id).await, scene.endpoint(scene.ben.id).await);
    assert_eq!(scene.texts().await, ["his", "hers"]);

    for expected in [Erased { identities: 1, tasks: 1, posts: 1 }, Erased::default()] {
        assert_eq!(
            scene.store.erase_from_hub(scope("ana").await.principal()).await.unwrap(),
            expected
        );
    }
    assert_eq!(scene.found_by(&scene.realm, hers).await, [false; 14]);
    assert_eq!(scene.texts().await, ["his"]);
    assert!(scene.owed_to_ben(his).await.is_empty());
    assert!(scene.store.checkpoint(&scene.realm, &task("his")).await.unwrap().is_some());
    let namesake = elsewhere.endpoint(elsewhere.ana.id).await;
    assert_eq!(elsewhere.found_by(&elsewhere.realm, namesake).await, [true; 14]);
}
