#pragma once

#include "core/cluster/lifecycle.hpp"

/// Takes the jobs that have started through their steps: setup on every node, then run on their own.
namespace aloft {

bool is_active(const job_record& job);
bool has_unfinished_jobs(const cluster& state);

/// The stage that an active job is in, and that stage's steps.
stage stage_of(const job_record& job);
const std::vector<step_record>& steps_of(const job_record& job, stage which);

/// Starts a job whose placements are set.
void start_job(const cluster_record& record, job& started, timestamp now);

/// Ends a pending job at once, and has an active one's steps stopped. The first verdict stands.
void stop_job(job_record& job, job_state verdict, std::string reason, timestamp now);

/// Ends every job without waiting for its nodes.
void abandon_jobs(cluster& state, job_state verdict, const std::string& reason, timestamp now);

/// Moves on the jobs whose steps have ended, or whose nodes are lost.
void settle_jobs(cluster& state, agenda& owed);

/// Asks for the steps that should run, and the cancelling of those that should not.
void drive_steps(cluster& state, agenda& owed, const cluster_policy& policy);

void on_step_started(cluster& state, const events::step_started& news, timestamp now);
void on_step_returned(cluster& state, const events::step_returned& news, timestamp now);
void on_step_cancelled(cluster& state, const events::step_cancelled& news, timestamp now);

} // namespace aloft
