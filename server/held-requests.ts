import type { OnRequest } from "../gateway/http/visitor.ts";

/** Until `opening` resolves, requests wait. Those whose clients have gone by then are dropped. */
export function heldUntil(opening: Promise<void>, onRequest: OnRequest): OnRequest {
  let isOpen = false;
  const opened = opening.then(() => {
    isOpen = true;
  });
  return (incoming, outlet) => {
    if (isOpen) return onRequest(incoming, outlet);
    let isGone = false;
    outlet.watch(
      () => {},
      () => {
        isGone = true;
      },
    );
    void opened.then(() => isGone || onRequest(incoming, outlet));
  };
}
