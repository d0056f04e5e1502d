"use client";

import { useState } from "react";

export function Waves() {
  const [waves, setWaves] = useState(0);
  return <button type="button" onClick={() => setWaves(waves + 1)}>{`Waves: ${waves}`}</button>;
}
