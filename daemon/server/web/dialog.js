// A dialog that the page's address restores. Its id is also the parameter that says that it is open.
import {find} from "./dom.js";
import {focus} from "./focus.js";
import {link, linkPeriod} from "./link.js";
import {LatestRequest} from "./request.js";

/** @type {LinkedDialog[]} */
const dialogs = [];

export class LinkedDialog {
  /** @param {string} id @param {string[]} options Its other parameters. @param {() => void} [clear] */
  constructor(id, options, clear = () => {}) {
    this.element = /** @type {HTMLDialogElement} */ (find(`#${id}`));
    this.request = new LatestRequest();
    /** Whether the address has already moved on, and so must stay as it is. */
    this.isDismissed = false;
    this.element.onclose = () => {
      // The event comes late, when the dialog may be open again.
      if (this.element.open)
        return;
      this.request.abort();
      clear();
      if (this.isDismissed)
        return;
      link(Object.fromEntries([id, ...options].map(name => [name, ""])));
      linkPeriod(focus.period);
    };
    find(`#${id}-close`).onclick = () => this.element.close();
    dialogs.push(this);
  }

  /**
   * @param {string} value Of its parameter.
   * @param {import("./link.js").Period} [period] What it is about. The address keeps it, unless it is the window.
   */
  open(value, period) {
    this.isDismissed = false;
    link({[this.element.id]: value});
    if (period && period !== focus.window)
      linkPeriod(period);
    if (!this.element.open)
      this.element.showModal();
  }
}

export const isDialogOpen = () => dialogs.some(dialog => dialog.element.open);

/** For when the address has changed. */
export function dismissDialogs() {
  for (const dialog of dialogs) {
    dialog.isDismissed = true;
    dialog.element.close();
  }
}
