//! Answers Inquiries, on a thread of its own that holds nothing while nobody asks.
//!
//! The leader looks at a copy of its cache. A replica that stands by reads the cluster, and follows it for a while.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::OptionFuture;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::health::Health;
use crate::cli::process::{self, Result};
use crate::cluster::Client;
use crate::cluster::permit::Permit;
use crate::inspect::Inspector;
use crate::inspect::inquiry::{self, Answer, Question};
use crate::inspect::view::{Snapshot, View};
use crate::settings::Settings;
use crate::webhook::Answerer;

const MOST_WAITING: usize = 32;
const MOST_OF_A_NAMESPACE: usize = 8;
/// The API server waits 30 s for the webhook.
const LONGEST_ANSWER: Duration = Duration::from_secs(25);
const FORECAST: Duration = Duration::from_secs(2);
/// How long after the last question a view is kept, and the watches of a replica that stands by.
const VIEW_KEPT: Duration = Duration::from_secs(30);
const WATCHES_KEPT: Duration = Duration::from_secs(300);

type Asked = (Question, Seat, oneshot::Sender<Answer>);
/// A place in line, which is free again once it is dropped.
type Seat = Arc<str>;

/// Keeps one tenant from filling the line.
#[derive(Default)]
struct Seats(Mutex<Vec<Weak<str>>>);

impl Seats {
    fn take(&self, namespace: &str) -> Option<Seat> {
        let mut taken = self.0.lock().unwrap();
        taken.retain(|seat| seat.strong_count() > 0);
        let own = taken.iter().filter_map(Weak::upgrade).filter(|seat| **seat == *namespace).count();
        (own < MOST_OF_A_NAMESPACE).then(|| Seat::from(namespace)).inspect(|seat| taken.push(Arc::downgrade(seat)))
    }
}

pub fn start(client: Client, settings: Settings, health: Health) -> Answerer {
    let ((ask, mut questions), own) = (mpsc::channel::<Asked>(MOST_WAITING), health.clone());
    std::thread::spawn(move || {
        while let Some(first) = questions.blocking_recv() {
            let desk = Desk { client: &client, settings, health: &own, inspector: None, view: None };
            if let Err(error) = process::block_on(desk.serve(first, &mut questions)) {
                tracing::warn!(%error, "cannot answer an Inquiry");
            }
        }
    });
    let seats = Seats::default();
    Arc::new(move |question: Value| {
        let (outage, (reply, answer)) = (health.outage(), oneshot::channel());
        // With nothing to ask, or no room in line, the reply is dropped and the answer is empty.
        let question = serde_json::from_value::<Question>(question).ok().filter(Question::is_worth_a_look);
        let seat = question.as_ref().and_then(|question| seats.take(&question.namespace));
        question.zip(seat).and_then(|(question, seat)| ask.try_send((question, seat, reply)).ok());
        let answer = timeout(LONGEST_ANSWER, answer).map(|answer| answer.ok()?.ok());
        answer.map(|answer| json!(Answer { outage, ..answer.unwrap_or_default() })).boxed()
    })
}

struct Desk<'a> {
    client: &'a Client,
    settings: Settings,
    health: &'a Health,
    inspector: Option<Inspector>,
    /// With the time until which it serves, so that making views takes a third of a core at most.
    view: Option<(View, Instant)>,
}

impl Desk<'_> {
    /// Returns once nobody has asked for a while.
    async fn serve(mut self, first: Asked, questions: &mut mpsc::Receiver<Asked>) -> Result {
        let mut next = Some(first);
        while let Some((question, seat, reply)) = next {
            if !reply.is_closed() {
                let view = self.view().await?;
                let began = Instant::now();
                drop(reply.send(inquiry::answer(view, question)));
                sleep(began.elapsed()).await;
            }
            drop(seat);
            next = match self.wait(questions, VIEW_KEPT).await {
                None if self.inspector.is_some() => {
                    self.view = None;
                    self.wait(questions, WATCHES_KEPT).await
                }
                next => next,
            };
        }
        Ok(())
    }

    async fn wait(&mut self, questions: &mut mpsc::Receiver<Asked>, longest: Duration) -> Option<Asked> {
        tokio::select! {
            next = questions.recv() => next,
            () = sleep(longest) => None,
            Some(()) = OptionFuture::from(self.inspector.as_mut().map(|it| it.follow(longest))) => None,
        }
    }

    async fn view(&mut self) -> Result<&mut View> {
        let fresh = match self.view.take().filter(|(_, until)| Instant::now() < *until) {
            Some(fresh) => fresh,
            None => {
                let (snapshot, began) = (self.snapshot().await?, Instant::now());
                let view = snapshot.view(&[], FORECAST);
                (view, Instant::now() + 2 * began.elapsed())
            }
        };
        Ok(&mut self.view.insert(fresh).0)
    }

    async fn snapshot(&mut self) -> Result<Snapshot> {
        if let Some(leader) = self.health.leader() {
            self.inspector = None;
            let cache = timeout(LONGEST_ANSWER, leader.cache()).await?.ok_or("the operator has stopped")?;
            return Ok(Snapshot::of_leader(cache, self.settings));
        }
        let inspector = match self.inspector.take() {
            Some(inspector) => inspector,
            None => {
                Inspector::start(self.client.under(Permit::default())?, self.client.namespace(), self.settings).await?
            }
        };
        Ok(self.inspector.insert(inspector).snapshot())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_namespace_cannot_take_every_seat() {
        let seats = Seats::default();
        let mut taken = Vec::from_iter((0..MOST_WAITING).filter_map(|_| seats.take("loud")));
        assert_eq!(taken.len(), MOST_OF_A_NAMESPACE);
        assert!(seats.take("calm").is_some());
        taken.pop();
        assert!(seats.take("loud").is_some());
    }
}
