// Fetching screens, and keeping the one on show up to date.

import { fetchAhead, request, Unreachable } from "./api.js";
import { selectAtStart } from "./selection.js";
import { changed, classOf, isOpen, say, state } from "./state.js";

const POLL_MS = 1000;
const MOST_SKIPPED = 5000;
const SHRINKING_VIEWS = ["groups", "guessed", "suspects"];

let skipped = [];
let shownRevision = -1;
/** The screen to fetch next. Changes that come during a fetch are served by one more. */
let due = null;

export function open(wanted, keep = []) {
  state.isOpening = true;
  fetchSoon({ name: "", page: 0, ...wanted, keep });
}

export function openView(view, name = "") {
  skipped = [];
  state.toast = { text: "", isError: false };
  state.isEnlarged = false;
  open({ view, name });
}

export const openClass = (name) => openView(classOf(name).guessed ? "guessed" : "given", name);

export function nextScreen() {
  const { wanted, screen, answered, isOpening } = state;
  if (isOpening || wanted.view === "checks") return;
  if (wanted.view === "suggested") {
    const passedOver = screen.cards.filter(isOpen).map((card) => card.photo);
    skipped = [...skipped, ...passedOver].slice(-MOST_SKIPPED);
  }
  // Answered photos have left the list, so later ones have moved up to this page.
  const hasShrunk = answered.size && SHRINKING_VIEWS.includes(wanted.view);
  const page = hasShrunk ? screen.page : (screen.page + 1) % Math.max(screen.pages, 1);
  open({ ...wanted, page });
}

export function previousScreen() {
  if (!state.isOpening && state.screen.page) open({ ...state.wanted, page: state.screen.page - 1 });
}

/** The photos stay in their places, with new guesses. A spot check's are the server's choice. */
export function refresh() {
  if (state.isOpening) return;
  const keep = state.screen.cards.map((card) => card.photo);
  fetchSoon({ ...state.wanted, keep: state.wanted.view === "checks" ? [] : keep });
}

export function takeStatus(status) {
  if (status.revision >= (state.status?.revision ?? 0)) state.status = status;
  state.trouble = "";
}

export function report(error, lead = "") {
  if (!(error instanceof Unreachable)) return say(`${lead} ${error.message}`.trim(), true);
  state.trouble = error.message;
  return lead ? say(lead, true) : changed();
}

async function fetchSoon(wanted) {
  due = wanted;
  if (state.isUpdating) return changed();
  state.isUpdating = true;
  changed();
  try {
    while (due) {
      const asked = due;
      const answer = await request("screen", { ...asked, skipped });
      takeStatus(answer.status);
      // An answer from before the latest label would show that label as missing.
      if (due !== asked || answer.revision < state.status.revision) continue;
      due = null;
      show(asked, answer);
    }
  } catch (error) {
    state.isOpening = !state.overview;
    report(error);
  }
  state.isUpdating = false;
  changed();
}

function show({ view, name }, { overview, screen, ahead, draw, revision }) {
  const earlier = new Map(state.screen.cards.map((card) => [card.photo, card]));
  const isSame = !state.isOpening && screen.cards.every((card) => earlier.has(card.photo));
  Object.assign(state, { overview, screen, draw, wanted: { view, name, page: screen.page } });
  shownRevision = revision;
  state.isOpening = false;
  if (isSame) {
    const turned = screen.cards.filter((card) => card.guess !== earlier.get(card.photo).guess);
    for (const card of turned) state.guessChangedAt.set(card.photo, performance.now());
    if (screen.cards.length < earlier.size) selectAtStart();
  } else {
    state.answered.clear();
    state.guessChangedAt.clear();
    selectAtStart();
    // Once the cards are drawn, so that their own pictures come first.
    setTimeout(fetchAhead, 0, ahead);
  }
  if (["guessed", "given"].includes(view) && !classOf(name)) openView("suggested");
  else history.replaceState(null, "", `#${new URLSearchParams({ view, name })}`);
}

function viewInAddress() {
  const { view, name = "" } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const isKnown = ["groups", "suspects", "checks", "guessed", "given", "all"].includes(view);
  return isKnown ? { view, name } : state.wanted;
}

/** Notices progress, another tab's labels and changes to the folder. */
export async function keepPolling() {
  try {
    takeStatus((await request("status")).status);
    const isBehind = state.status.ready && state.status.revision > shownRevision;
    if (isBehind && !state.isUpdating && !state.changesWaiting) {
      if (state.overview) refresh();
      else open(viewInAddress());
    }
    changed();
  } catch (error) {
    state.trouble = error.message;
    changed();
  }
  setTimeout(keepPolling, state.overview || state.trouble ? POLL_MS : POLL_MS / 4);
}
