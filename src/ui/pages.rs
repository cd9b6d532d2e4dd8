//! From an address to a page.

use anyhow::Result;
use hyper::StatusCode;
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::campaign;
use super::message::{Address, HTML, Reply, TEXT};
use super::scene::Scene;
use crate::base::error::{bad_input, is_bad_input};
use crate::record::{Id, resolve};
use crate::report::{self, BudgetView, Dossier, Format, Templates};

const IN_OVERVIEW: usize = 6;

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../web/ui/", $name)))),*] };
}

pub struct Pages(Templates);

impl Pages {
    pub fn new() -> Self {
        Self(Templates::new(&templates![
            "frame.html",
            "widgets.html",
            "overview.html",
            "findings.html",
            "campaign.html",
            "node.html",
            "task.html",
            "editor.html",
            "history.html",
            "coverage.html",
            "error.html"
        ]))
    }

    pub fn answer(&self, scene: &Scene, address: &Address) -> Reply {
        let explain = |error: anyhow::Error| {
            let status = if is_bad_input(&error) {
                StatusCode::NOT_FOUND
            } else {
                StatusCode::INTERNAL_SERVER_ERROR
            };
            self.fill(scene, status, "error.html", format!("{error:#}").into())
        };
        let reply = self.route(scene, address).or_else(explain);
        reply.unwrap_or_else(|error| {
            Reply::new(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error:#}"))
        })
    }

    fn route(&self, scene: &Scene, address: &Address) -> Result<Reply> {
        let parts: Vec<&str> = address.path.split('/').filter(|part| !part.is_empty()).collect();
        let (template, view) = match parts[..] {
            [] => ("overview.html", overview(scene)),
            ["findings"] => ("findings.html", findings(scene, address, None)?),
            ["findings", id] => {
                ("findings.html", findings(scene, address, Some(finding(scene, id)?))?)
            }
            ["findings", id, "disclosure"] => {
                let standing = &scene.plan.findings[&finding(scene, id)?];
                let draft = report::disclosure(scene.hub, scene.plan, standing)?;
                return Ok(Reply::download(
                    &format!("disclosure-{}.md", standing.id.short()),
                    draft,
                ));
            }
            ["campaign"] => ("campaign.html", campaign::overview(scene)),
            ["campaign", "nodes", id] => ("node.html", campaign::node(scene, id, address)?),
            ["campaign", "file"] => ("editor.html", campaign::file(scene, address.get("name"))?),
            ["tasks", id] => ("task.html", campaign::task(scene, id)?),
            ["history"] => ("history.html", scene.timeline.page(address)),
            ["coverage"] => {
                let (ground, curve) = scene.ground_and_curve().clone();
                ("coverage.html", context! { ground, curve })
            }
            ["report"] => {
                let format: Format =
                    address.get("format").parse().map_err(|why| bad_input!("format: {why}"))?;
                let mut document = Vec::new();
                report::document(scene.hub, scene.plan, format, ".", &mut document)?;
                let document = String::from_utf8(document)?;
                return Ok(Reply::download(&format!("stakeout-report.{format}"), document));
            }
            _ => return Err(bad_input!("there is no page at {}", address.path)),
        };
        self.fill(scene, StatusCode::OK, template, view)
    }

    fn fill(
        &self,
        scene: &Scene,
        status: StatusCode,
        template: &str,
        view: Value,
    ) -> Result<Reply> {
        let frame = context! {
            title => report::title(scene.plan.pin),
            revision => scene.plan.revision.short(),
            to_judge => scene.queue.to_judge,
            pulse => scene.pulse,
            trouble => scene.trouble.as_deref(),
            order => scene.status.order.as_ref().map(report::order_text),
            damaged => scene.status.damaged.len(),
        };
        Ok(Reply::new(status, HTML, self.0.fill(template, context! { frame, view })?))
    }
}

fn finding(scene: &Scene, id: &str) -> Result<Id> {
    let whole = id.parse().ok().filter(|id| scene.plan.findings.contains_key(id));
    whole.map_or_else(|| resolve(id, "finding", scene.plan.findings.keys().copied()), Ok)
}

fn overview(scene: &Scene) -> Value {
    let status = &scene.status;
    let workers = status.workers.iter().map(|worker| {
        let claims = worker
            .claims
            .iter()
            .map(|claim| context! { record => Serde(claim), title => claim.task.title() });
        context! { record => Serde(worker), claims => Vec::from_iter(claims) }
    });
    context! {
        target => status.target.as_str(),
        change => status.change_text(),
        funnel => scene.funnel.clone(),
        tasks => Serde(&status.tasks),
        workers => Vec::from_iter(workers),
        spent => Serde(&status.spent),
        budget => status.budget.as_ref().map(BudgetView::text),
        left => Serde(Vec::from_iter(status.left.iter().take(3 * IN_OVERVIEW))),
        left_count => status.left.len(),
        to_judge => scene.queue.first_to_judge(IN_OVERVIEW),
        events => scene.timeline.latest(IN_OVERVIEW),
    }
}

fn findings(scene: &Scene, address: &Address, chosen: Option<Id>) -> Result<Value> {
    let (queue, shown) = scene.queue.page(address, chosen)?;
    let finding = shown.map(|id| Dossier::whole(&scene.plan.findings[&id], scene.plan, scene.hub));
    Ok(context! { queue, finding => Serde(finding) })
}
