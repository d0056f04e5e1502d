<script setup>
const { data } = await useFetch("/api/page");
const waves = ref(0);
</script>

<template>
  <main>
    <h1>{{ data.greeting }}</h1>
    <p>You are {{ data.guest }}</p>
    <button type="button" @click="waves++">Waves: {{ waves }}</button>
    <form method="post" action="/sign">
      <input name="guest" />
      <button type="submit">Sign</button>
    </form>
  </main>
</template>
