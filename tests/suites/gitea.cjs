// A team's end-to-end test of Gitea, through its generated client: node gitea.cjs URL. TOKEN signs it in.
const { giteaApi } = require("gitea-js");
const api = giteaApi(process.argv[2].replace(/\/api\/v1$/, ""), { token: process.env.TOKEN });
const word = () => Math.random().toString(36).slice(2, 10).padEnd(8, "x");
const data = async (call) => (await call).data;
const r = api.repos;

async function main() {
  const me = (await data(api.user.userGetCurrent())).login;
  await api.user.userCurrentListRepos();
  const name = `plans-${word()}`;
  await api.user.createCurrentUserRepo({ name, description: "Plans for the spring", private: true, auto_init: true });
  const at = [me, name];
  await api.user.userCurrentListRepos();
  await r.repoSearch({ q: "plans" });
  await r.repoEdit(...at, { description: "Plans for the summer" });
  for (const read of ["repoGet", "repoListBranches", "repoGetAllCommits", "repoListCollaborators", "repoGetLanguages",
    "repoGetAssignees", "repoGetReviewers", "repoListTopics", "repoListStargazers", "repoListSubscribers",
    "repoListPinnedIssues", "repoListPullRequests", "repoTrackedTimes", "repoListKeys", "repoListTags"]) await r[read](...at);

  const label = (await data(r.issueCreateLabel(...at, { name: "Waiting for parts", color: "#00aabb" }))).id;
  await r.issueEditLabel(...at, label, { description: "Nothing can be done yet" });
  await r.issueGetLabel(...at, label);
  await r.issueListLabels(...at);
  const milestone = (await data(r.issueCreateMilestone(...at, { title: "Before the frost" }))).id;
  await r.issueEditMilestone(...at, milestone, { description: "Bring the pots inside" });
  await r.issueGetMilestone(...at, milestone);
  await r.issueGetMilestonesList(...at);

  const issue = (await data(r.issueCreateIssue(...at, { title: "Order green tea", labels: [label], milestone }))).number;
  const second = (await data(r.issueCreateIssue(...at, { title: "Order black tea" }))).number;
  await r.issueEditIssue(...at, issue, { body: "Two boxes of the loose kind" });
  await r.issueGetIssue(...at, second);
  await r.issueListIssues(...at);
  await r.issueSearchIssues({ state: "all" });
  await r.issueAddLabel(...at, second, { labels: [label] });
  await r.issueGetLabels(...at, second);
  await r.issueRemoveLabel(...at, second, label);
  await r.issuePostIssueReaction(...at, issue, { content: "heart" });
  await r.issueGetIssueReactions(...at, issue);
  const comment = (await data(r.issueCreateComment(...at, issue, { body: "The shop opens at nine" }))).id;
  await r.issueEditComment(...at, comment, { body: "The shop opens at ten" });
  await r.issueGetComment(...at, comment);
  await r.issueGetComments(...at, issue);
  await r.issueGetRepoComments(...at);
  await r.issueGetCommentsAndTimeline(...at, issue);
  await r.issueGetCommentReactions(...at, comment);
  const attachment = new File(["A list of teas\r\n\0"], "teas.txt", { type: "text/plain" });
  const asset = (await data(r.issueCreateIssueAttachment(...at, issue, { attachment }))).id;
  await r.issueGetIssueAttachment(...at, issue, asset);
  await r.issueListIssueAttachments(...at, issue);
  await r.issueDeleteIssueAttachment(...at, issue, asset);

  const branch = `draft-${word()}`;
  await r.repoCreateBranch(...at, { new_branch_name: branch });
  await r.repoGetBranch(...at, branch);
  await r.repoDeleteBranch(...at, branch);
  const release = (await data(r.repoCreateRelease(...at, { tag_name: "v1.0", name: "The first harvest" }))).id;
  await r.repoEditRelease(...at, release, { body: "Picked on a Monday" });
  await r.repoGetRelease(...at, release);
  await r.repoListReleases(...at);
  await r.repoDeleteRelease(...at, release);
  await r.repoListHooks(...at);
  await r.repoGetContentsList(...at);
  await r.repoGetContents(...at, "README.md");

  await r.issueDeleteComment(...at, comment);
  await r.issueDelete(...at, second);
  await r.issueDeleteMilestone(...at, milestone);
  await r.issueDeleteLabel(...at, label);
  await r.repoDelete(...at);
}

main().catch((problem) => {
  console.error(problem.url, problem.status, problem.error ?? problem);
  process.exit(1);
});
