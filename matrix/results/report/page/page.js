const filters = document.getElementById("filters");
const rows = [...document.querySelectorAll(".row")];

function filter() {
  const chosen = new FormData(filters);
  const text = chosen.get("text").trim().toLowerCase();
  for (const row of rows) {
    row.hidden = !(
      chosen.getAll("verdict").includes(row.dataset.verdict) &&
      ["", row.dataset.level].includes(chosen.get("level")) &&
      row.dataset.text.includes(text)
    );
  }
  for (const family of document.querySelectorAll(".family")) {
    family.hidden = !family.querySelector(".row:not([hidden])");
    if (text) family.open = true;
  }
  document.getElementById("nothing").hidden = rows.some((row) => !row.hidden);
}

function reveal(hash) {
  const row = document.getElementById(hash.slice(1));
  for (const part of [row, row?.closest(".family")]) if (part) Object.assign(part, { hidden: false, open: true });
}

filters.addEventListener("input", filter);
filters.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
reveal(location.hash);
