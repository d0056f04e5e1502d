/** Every change that is worth a question goes through this. */
import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Cell, useCell } from "../cell.ts";
import type { Role } from "../documents.ts";
import { useChange } from "../queries.ts";
import { holds, useScope } from "../scope.ts";
import { type Fields, onSubmit } from "./form.tsx";
import { notify } from "./notices.tsx";
import { Failure, Warnings } from "./states.tsx";

/** A text is told in passing. Anything else stays in the dialog, until it is closed. */
export type Outcome = string | VNode | undefined;

interface Question {
  title: string;
  children?: ComponentChildren;
  /** On the button that says yes. Without it there is only something to read. */
  confirm?: string;
  isDangerous?: boolean;
  run?(fields: Fields): Promise<Outcome>;
}

/** It is kept as it was when asked. So what is confirmed is what was shown, however the page changes behind it. */
const asked = new Cell<Question | undefined>(undefined);

addEventListener("hashchange", () => {
  asked.value = undefined;
});

interface AskProps extends Question {
  label: string;
  /** The button is not shown to a lesser role. */
  needs: Role;
  look?: "primary" | "small";
}

/** A button that opens a dialog. */
export function Ask({ label, needs, look, ...question }: AskProps): VNode | null {
  if (!holds(useScope(), needs)) return null;
  const open = (): void => {
    asked.value = { ...question };
  };
  return (
    <button type="button" class={look} aria-haspopup="dialog" onClick={open}>
      {label}
    </button>
  );
}

export function withWarnings(text: string, warnings: string[]): Outcome {
  if (warnings.length === 0) return text;
  return (
    <>
      <p>{text}</p>
      <Warnings texts={warnings} />
    </>
  );
}

export function Dialogs(): VNode | null {
  const question = useCell(asked);
  return question ? <Dialog key={question} question={question} /> : null;
}

function Dialog({ question }: { question: Question }): VNode {
  const { title, children, confirm, isDangerous, run } = question;
  const [dialog, titleId] = [useRef<HTMLDialogElement>(null), useId()];
  const change = useChange(async (fields: Fields) => run?.(fields));
  // The browser tells of a closing later, when another question may have been asked.
  function close(): void {
    if (asked.value === question) asked.value = undefined;
  }
  useLayoutEffect(() => {
    dialog.current?.showModal();
    return close;
  }, []);
  const dismiss = (): void => dialog.current?.close();
  function submit(fields: Fields): void {
    if (change.isPending) return;
    change.mutateAsync(fields).then(
      (outcome) => {
        if (typeof outcome === "string") notify(outcome);
        if (typeof outcome !== "object") dismiss();
      },
      (error: Error) => {
        if (!dialog.current?.open) notify(`${title}: ${error.message}`);
      },
    );
  }
  const shown = typeof change.data === "object" ? change.data : undefined;
  const isAsking = confirm !== undefined && !shown;

  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={close}>
      <form onSubmit={onSubmit(submit)}>
        <h2 id={titleId}>{title}</h2>
        {shown ?? children}
        <Failure error={change.error} />
        <div class="actions">
          <button type="button" onClick={dismiss}>
            {isAsking && !change.isPending ? "Cancel" : "Close"}
          </button>
          {isAsking && (
            <button type="submit" class={isDangerous ? "danger" : "primary"} aria-busy={change.isPending}>
              {confirm}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}
